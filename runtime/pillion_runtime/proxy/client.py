"""An agent as the proxy knows it, and one request of the agent's."""

from dataclasses import dataclass

from msgspec import Raw

from pillion_core import conventions
from pillion_core.client.connection import Peer
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.proxy import overrides
from pillion_runtime.proxy.http.exchange import Http
from pillion_runtime.proxy.overrides import RunOverrides

# Of a tool, a prompt or a URI.
MAX_NAME_LENGTH = 8192

OVERRIDES_HEADER = conventions.OVERRIDES_HEADER.lower().encode()
_NO_OVERRIDES: RunOverrides = {}


class Client(Peer):
    """A legacy session, or the sender of one modern request."""

    # It can take a server's own requests.
    is_session = False

    def __init__(self, route: str | None, version: str, capabilities: Fields) -> None:
        # The one server that it addresses, or None for all of them.
        self.route = route
        self.version = version
        self.is_modern = version == protocol.MODERN
        self.declare(capabilities)
        self.log_level: str | None = None
        # Whose notices it hears.
        self.overrides = _NO_OVERRIDES
        # An overrides header that stands for all of its requests.
        self.standing_overrides: bytes | None = None
        # It may have a server session to itself, which must end with it.
        self.has_own_sessions = False
        self.has_ended = False

    def declare(self, capabilities: Fields) -> None:
        """Takes the client's capabilities, without tasks, which the proxy does not relay."""
        capabilities.pop("tasks", None)
        if extensions := wire.read(capabilities, "extensions", Fields):
            extensions.pop(protocol.TASKS_EXTENSION, None)
            capabilities["extensions"] = wire.raw(extensions)
        self.capabilities = capabilities
        self.is_interactive = not capabilities.keys().isdisjoint(protocol.CLIENT_METHODS.values())

    async def ask_on(self, via: Peer, method: str, params: Fields) -> Fields:
        """Puts a server's request to the client, by way of the request that it came with."""
        return await Peer.ask(self, method, params)

    def wants(self, method: str, params: Fields) -> bool:
        if method != protocol.LOG_MESSAGE:
            return True
        if self.log_level is None:
            return not self.is_modern
        levels = protocol.LOG_LEVELS
        return wire.read(params, "level", str) not in levels[: levels.index(self.log_level)]


def log_level(fields: Fields, key: str) -> str:
    level = wire.read(fields, key, str)
    if level is None or level not in protocol.LOG_LEVELS:
        levels = ", ".join(protocol.LOG_LEVELS)
        raise RpcError(wire.INVALID_PARAMS, f"The log level must be one of {levels}")
    return level


def meta_of(message: Message) -> Fields:
    meta = (message.params or {}).get("_meta", wire.NULL)
    if meta == wire.NULL:
        return {}
    return wire.strict_object(meta, "_meta", known=(conventions.OVERRIDES_META,))


@dataclass(slots=True)
class Inbound:
    client: Client
    method: str
    # What may go on to a server: the parameters, and apart from them `_meta`.
    params: Fields
    meta: Fields
    overrides: RunOverrides
    http: Http
    # Takes the notices and requests that come with the answer.
    peer: Peer

    @classmethod
    def of(
        cls, client: Client, message: Message, meta: Fields, http: Http, peer: Peer
    ) -> "Inbound":
        """Takes from `message` and `meta` what is meant for the proxy alone."""
        params = message.params or {}
        params.pop("_meta", None)
        params.pop("task", None)
        in_meta: Raw | None = None
        if meta:
            in_meta = meta.pop(conventions.OVERRIDES_META, None)
            for key in protocol.ENVELOPE_KEYS:
                meta.pop(key, None)
        sources = (client.standing_overrides, http.headers.get(OVERRIDES_HEADER), in_meta)
        given = _NO_OVERRIDES if sources.count(None) == 3 else overrides.parse(*sources)
        return cls(client, message.method or "", params, meta, given, http, peer)

    def text(self, key: str, within: Fields | None = None) -> str:
        value = wire.read(self.params if within is None else within, key, str)
        if value is None or len(value) > MAX_NAME_LENGTH:
            raise RpcError(
                wire.INVALID_PARAMS,
                f"{self.method} needs a string of up to {MAX_NAME_LENGTH} characters in {key}",
            )
        return value
