"""A UserLogin as a value: its name, its sealed tokens, and how it stands. There is no I/O here."""

import hashlib
import time
from typing import NamedTuple

import msgspec

from pillion_controller.broker.logins import sealing
from pillion_controller.oauth.subject import Subject
from pillion_controller.tokens.record import fingerprint
from pillion_controller.tokens.secret import LABEL, TokenSecret
from pillion_kube.login import urls
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.kinds import MCP_SERVER, Json
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.authorization import TokenSecretRef
from pillion_kube.resources.tool_approval import UserName
from pillion_kube.resources.user_login import SERVER_LABEL, Phase

KEYS = TokenSecretRef(name="login")
UNREADABLE = "its tokens were sealed with another key of the broker's"
_DIGEST_LENGTH = 32


class Standing(NamedTuple):
    """A login's phase and, if it has ended, why."""

    phase: Phase
    message: str = ""


def name(server: MCPServer, user: UserName) -> str:
    """It holds the server's UID, so a server that is created again starts with no logins."""
    identity = msgspec.json.encode([server.metadata.uid, user.issuer, user.subject])
    digest = hashlib.sha256(identity).hexdigest()[:_DIGEST_LENGTH]
    return f"{server.metadata.name[:30].rstrip('.-')}-{digest}"


def draft(server: MCPServer, user: UserName) -> Json:
    """The record of a user who has none yet."""
    namespace, uid = server.metadata.namespace, server.metadata.uid
    owner = {"apiVersion": MCP_SERVER.api_version, "kind": MCP_SERVER.name, "uid": uid}
    metadata = {
        "name": name(server, user),
        "namespace": namespace,
        "labels": {SERVER_LABEL: uid},
        "ownerReferences": [owner | {"name": server.metadata.name}],
    }
    return {"metadata": metadata, "spec": {"server": server.metadata.name, "user": user.to_json()}}


def stamp(body: Json) -> str:
    """Names the record and its present login, so it changes with each login and each logout."""
    status = body.get("status") or {}
    is_active = status.get("phase") == "Active" and not body["spec"].get("logout")
    login_id = status.get("loginID", "") if is_active else ""
    return f"{body['metadata']['name'][-_DIGEST_LENGTH:]}{login_id}"


def absent(stamp: str) -> str:
    """The stamp that the same record has while there is no login."""
    return stamp[:_DIGEST_LENGTH]


def opened(key: bytes, body: Json) -> TokenSecret:
    """The tokens in the form that the OAuth steps take. Ones that do not open count as none."""
    content = sealing.unseal(key, _purpose(body), body.get("sealed", ""))
    data = msgspec.json.decode(content) if content else {}
    metadata = body["metadata"] | {"labels": {LABEL: "true"}}
    return TokenSecret(KEYS, "", {"metadata": metadata, "data": data, "stored": body})


def stored(secret: TokenSecret) -> Json:
    """The record that the tokens were `opened` from."""
    body: Json = secret.body["stored"]
    return body


def is_unreadable(secret: TokenSecret) -> bool:
    return bool(stored(secret).get("sealed")) and not secret.body["data"]


def closed(key: bytes, server: Subject, secret: TokenSecret) -> Json:
    """The record that holds this version of the tokens."""
    body, latest = stored(secret), secret.record.login
    status = dict(body.get("status") or {})
    if latest and latest.phase == "finished" and status.get("loginID") != latest.id:
        status |= {"loginID": latest.id, "loggedInAt": timestamp(time.time())}
    content = msgspec.json.encode(secret.body["data"])
    sealed = sealing.seal(key, _purpose(body), content) if secret.body["data"] else ""
    return with_standing(body | {"status": status, "sealed": sealed}, standing(server, secret))


def with_standing(body: Json, now: Standing) -> Json:
    changes = {
        "phase": now.phase,
        "message": now.message[:1024],
        "updatedAt": timestamp(time.time()),
    }
    return body | {"status": (body.get("status") or {}) | changes}


def standing(server: Subject, secret: TokenSecret) -> Standing:
    if secret.grant is None:
        return Standing("Pending")
    if why := change(server, secret) or secret.ended:
        return Standing("Ended", why)
    if not secret.refresh and secret.expires_in <= 0:
        return Standing("Ended", "its token has expired, and the provider gave no refresh token")
    return Standing("Active")


def change(server: Subject, secret: TokenSecret) -> str | None:
    """What is no longer as it was when the login was made."""
    grant, client, options = secret.grant, secret.client, server.options
    if not (grant and grant.endpoints and grant.address == fingerprint(server.address)):
        return "the MCPServer's address has changed"
    if options.issuer and not urls.same_issuer(options.issuer, grant.endpoints.issuer):
        return "the MCPServer's issuer has changed"
    named = client.id if client and client.kind == "pre_registered" else None
    return None if named == options.client_id else "the MCPServer's client has changed"


def _purpose(body: Json) -> str:
    """Tokens that are copied into another user's or another server's record do not open."""
    return f"tokens {body['metadata']['namespace']}/{body['metadata']['name']}"
