"""How far a login has got, for the client that polls it."""

import time
from typing import Literal

from pydantic import BaseModel

from pillion_controller.tokens.record import fingerprint
from pillion_controller.tokens.secret import TokenSecret
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.mcpserver import MCPServer


class Progress(BaseModel):
    """The answer to `status`."""

    state: Literal["pending", "authorized", "failed", "expired"]
    message: str
    controller_state: str | None = None
    controller_message: str | None = None
    expires_at: str | None = None
    tokens_stored: bool = False


def progress(server: MCPServer, secret: TokenSecret, auth_id: str) -> Progress:
    login = secret.record.login
    if login is None or (login.id, login.server_uid) != (fingerprint(auth_id), server.metadata.uid):
        # A caller without the login's ID is told nothing about the server.
        return Progress(state="expired", message="the login is unknown, or a newer one replaced it")
    status = server.status.authorization
    seen = Progress(
        state="pending",
        message="waiting for the browser",
        controller_state=status.state if status else None,
        controller_message=next(
            (entry.message for entry in server.status.conditions if entry.type == "Available"), None
        ),
    )
    if login.phase == "failed":
        seen.state, seen.message = "failed", login.message
    elif login.phase == "finished":
        seen.expires_at = timestamp(secret.expires_at) if secret.expires_at else None
        seen.tokens_stored = True
        seen.message = "the tokens are stored, and the server has not accepted them yet"
        # After a forced login, the state alone could still be about the old token.
        if status and (status.state, status.expires_at) == ("Authorized", seen.expires_at):
            seen.state, seen.message = "authorized", "logged in"
    elif time.time() > login.expires_at:
        seen.state, seen.message = "expired", "the login was not finished in time"
    return seen
