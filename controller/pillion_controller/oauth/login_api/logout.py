"""Takes a login's tokens out of the Secret, and then has the provider revoke them."""

from pydantic import BaseModel

from pillion_controller.oauth.login_api.login import AUTHORIZED_AT, AUTHORIZED_BY
from pillion_controller.oauth.provider import Provider
from pillion_controller.oauth.subject import Subject
from pillion_controller.tokens.secret import TokenSecret
from pillion_core import log
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import MCP_SERVER


class LoggedOut(BaseModel):
    """The answer to `logout`."""

    noop: bool = True
    deleted: bool = False
    cleared_keys: list[str] = []
    revoked: bool = False
    # Why tokens were not revoked.
    message: str = ""


async def logout(subject: Subject, keep_client: bool, delete_secret: bool) -> LoggedOut:
    if not subject.has_store:
        return LoggedOut()
    result = LoggedOut()
    if delete_secret:
        held = await subject.store.delete()
        result.deleted = held.exists
    else:
        held = await _clear(subject, keep_client)
        result.cleared_keys = _keys_to_clear(held, keep_client)
    result.noop = not (result.deleted or result.cleared_keys)
    if held.fingerprints:
        log.info("logged out", server=subject.target.source)
        try:
            result.revoked = await Provider(subject).revoke(held)
            result.message = "" if result.revoked else "no revocation endpoint is known for them"
        except PillionError as error:
            result.message = str(error)
    unset = {"metadata": {"annotations": {AUTHORIZED_BY: None, AUTHORIZED_AT: None}}}
    await subject.context.kube.patch(MCP_SERVER, *subject.server.key, unset)
    return result


async def _clear(subject: Subject, keep_client: bool) -> TokenSecret:
    """Returns what the Secret held until then."""
    versions = []

    def clear(current: TokenSecret) -> TokenSecret | None:
        versions.append(current)
        cleared = current.edit(
            dict.fromkeys(_keys_to_clear(current, keep_client)),
            grant=None,
            login=None,
            client=current.client if keep_client or _has_users_client(current) else None,
        )
        return cleared if cleared.body["data"] != (current.body.get("data") or {}) else None

    await subject.store.update(clear)
    return versions[-1]


def _has_users_client(secret: TokenSecret) -> bool:
    """True unless the record shows that a login put the client there, and so can do it again."""
    return secret.client is None or secret.client.kind == "pre_registered"


def _keys_to_clear(secret: TokenSecret, keep_client: bool) -> list[str]:
    keys, data = secret.keys, secret.body.get("data") or {}
    tokens = [keys.access_token_key, keys.refresh_token_key, keys.expires_at_key]
    is_kept = keep_client or _has_users_client(secret)
    client = [] if is_kept else [keys.client_id_key, keys.client_secret_key]
    return [key for key in (*tokens, *client) if data.get(key)]
