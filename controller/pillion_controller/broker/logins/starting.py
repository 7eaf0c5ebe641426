"""Starts a user's login at the server's provider, with the client that its other users have."""

from pillion_controller.broker.logins import record
from pillion_controller.broker.logins.store import Records
from pillion_controller.broker.servers import Server
from pillion_controller.oauth.errors import ApiError
from pillion_controller.oauth.login_api import login
from pillion_controller.tokens.secret import TokenSecret
from pillion_kube.resources.tool_approval import UserName


async def start(records: Records, server: Server, user: UserName, redirect_uri: str) -> str:
    """Where to send the browser. A login that works goes on working until the new one is done."""
    account = records.account(server, user)
    before = await account.store.read()
    if record.stored(before)["spec"].get("logout"):
        raise ApiError(409, "you are being logged out; open the link again in a moment")
    latest = records.latest(server)
    await account.store.update(lambda current: _prepared(server, current, latest))
    return (await login.start(account, redirect_uri, _doubts_client(before), ())).authorization_url


def _prepared(server: Server, own: TokenSecret, latest: TokenSecret | None) -> TokenSecret | None:
    """An empty record but for the latest login's client, unless the user's own still fits.

    Sharing it spares the provider a registration for each user, and keeps a client's secret bound
    to the token endpoint that it was first sent to.
    """
    if not record.change(server, own):
        return None
    empty, keys = TokenSecret(own.keys, "", own.body | {"data": {}}), own.keys
    if latest is None or record.change(server, latest):
        return empty
    client = {keys.client_id_key: latest.client_id, keys.client_secret_key: latest.client_secret}
    return empty.edit(client, client=latest.client)


def _doubts_client(secret: TokenSecret) -> bool:
    """A provider that has forgotten a client says so in the browser, and never calls back."""
    earlier = secret.record.login
    return (earlier is not None and earlier.phase == "waiting") or "invalid_client" in (
        secret.ended or ""
    )
