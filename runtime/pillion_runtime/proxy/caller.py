"""An agent as the proxy knows it, and one request of the agent's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Raw

from pillion_core import conventions
from pillion_core.client.request import Peer
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.proxy.conversation import Conversation, Conversations
from pillion_runtime.proxy.http.exchange import Http
from pillion_runtime.proxy.policy import overrides
from pillion_runtime.proxy.policy.overrides import RunOverrides
from pillion_runtime.proxy.user import User

# Of a tool, a prompt or a URI.
MAX_NAME_LENGTH = 8192
MAX_CONVERSATION_NAME_LENGTH = 256

OVERRIDES_HEADER = conventions.OVERRIDES_HEADER.lower().encode()
CONVERSATION_HEADER = conventions.SESSION_HEADER.lower().encode()
USER_HEADER = conventions.USER_HEADER.lower().encode()
TOOL_SEARCH_HEADER = conventions.TOOL_SEARCH_HEADER.lower().encode()
OWN_HEADERS = (OVERRIDES_HEADER, CONVERSATION_HEADER, USER_HEADER, TOOL_SEARCH_HEADER)
_OWN_META = frozenset(
    (
        conventions.OVERRIDES_META,
        conventions.SESSION_META,
        conventions.USER_META,
        conventions.TOOL_SEARCH_META,
    )
)
_NO_OVERRIDES: RunOverrides = {}
_NO_ARGUMENTS = Raw(b"{}")


class Caller(Peer):
    """Owns what an agent has said about itself, for a legacy session or for one request."""

    # It has a session with the proxy.
    is_legacy = False
    # The conversation of its requests, unless they name one.
    conversation: Conversation | None = None
    log_level: str | None = None
    # Pillion's own headers, where they stand for all of its requests.
    standing_headers: Mapping[bytes, bytes] = {}
    # The request that made it a listener, which says whose change notices it hears.
    listens_as: tuple[RunOverrides, Conversation | None] = (_NO_OVERRIDES, None)
    # When it last answered a server's question. While one is open, that time lies ahead.
    answered_at = -math.inf
    has_ended = False
    # The extensions that it has declared.
    has_tasks = False
    has_apps = False

    def __init__(self, route: str | None, version: str, capabilities: Fields) -> None:
        # The one server that it addresses, or None for all of them.
        self.route = route
        self.version = version
        self.is_modern = version == protocol.MODERN
        self.declare(capabilities)

    @property
    def is_listening(self) -> bool:
        """Whether it holds a stream open, which shows that it has not left."""
        return False

    def has(self, conversation: Conversation) -> bool:
        """Whether that is its own conversation, or a user's part of it."""
        own, user = self.conversation, conversation.user
        return own is not None and conversation is (own.parts.get(user) if user else own)

    def declare(self, capabilities: Fields) -> None:
        """Takes the caller's capabilities, but for the legacy era's tasks: they are not relayed."""
        capabilities.pop("tasks", None)
        if extensions := wire.read(capabilities, "extensions", Fields):
            if not self.is_modern and protocol.TASKS_EXTENSION in extensions:
                del extensions[protocol.TASKS_EXTENSION]
                capabilities["extensions"] = wire.raw(extensions)
            self.has_tasks = protocol.TASKS_EXTENSION in extensions
            self.has_apps = protocol.APPS_EXTENSION in extensions
        self.capabilities = capabilities
        self.takes_requests = not capabilities.keys().isdisjoint(protocol.CLIENT_METHODS.values())

    def shapes_session(self, *, with_modern: bool) -> bool:
        """Whether a server must learn its capabilities for a whole session, and for its lists."""
        return self.has_apps or (self.takes_requests and not (self.is_modern and with_modern))

    def session_capabilities(self) -> Fields:
        return (
            revisions.session_capabilities(self.capabilities)
            if self.is_modern
            else self.capabilities
        )

    async def ask_on(self, via: Peer, method: str, params: Fields) -> Fields:
        """Puts a server's request to the caller, by way of the request that it came with."""
        return await Peer.ask(self, method, params)

    def wants(self, method: str, params: Fields) -> bool:
        if method != protocol.LOG_MESSAGE:
            return True
        if self.log_level is None:
            return not self.is_modern
        levels = protocol.LOG_LEVELS
        return wire.read(params, "level", str) not in levels[: levels.index(self.log_level)]


@dataclass(slots=True)
class Call:
    """One request of a caller's, with what it says to the proxy taken apart from the rest."""

    caller: Caller
    method: str
    # What may go on to a server: the parameters, and apart from them `_meta`.
    params: Fields
    meta: Fields
    overrides: RunOverrides
    conversation: Conversation
    http: Http
    # Takes the notices and requests that come with the answer.
    peer: Peer
    # The JWT that the request names its user by, and that user, once the request is admitted.
    user_jwt: str | None = field(default=None, repr=False)
    user: User | None = None
    # Whether it asks for search in place of the list. None leaves that to the pod.
    tool_search: bool | None = None
    # Its log line is taken care of.
    is_logged: bool = False

    @classmethod
    def of(
        cls,
        caller: Caller,
        message: Message,
        meta: Fields,
        http: Http,
        peer: Peer,
        conversations: Conversations,
    ) -> "Call":
        params = message.params or {}
        params.pop("_meta", None)
        params.pop("task", None)
        for key in protocol.ENVELOPE_KEYS if meta else ():
            meta.pop(key, None)
        standing, headers, method = caller.standing_headers, http.headers, message.method or ""
        conversation = caller.conversation or conversations.anonymous
        # Most requests say nothing to the proxy itself.
        if not standing and headers.keys().isdisjoint(OWN_HEADERS) and _OWN_META.isdisjoint(meta):
            return cls(caller, method, params, meta, _NO_OVERRIDES, conversation, http, peer)
        in_meta = meta.pop(conventions.OVERRIDES_META, None)
        named_in_meta = meta.pop(conventions.SESSION_META, None)
        user_in_meta = meta.pop(conventions.USER_META, None)
        search_in_meta = meta.pop(conventions.TOOL_SEARCH_META, None)
        sources = (standing.get(OVERRIDES_HEADER), headers.get(OVERRIDES_HEADER), in_meta)
        given = _NO_OVERRIDES if sources.count(None) == 3 else overrides.parse(*sources)
        jwt = _given(headers.get(USER_HEADER, standing.get(USER_HEADER)), user_in_meta)
        search = _tool_search(
            headers.get(TOOL_SEARCH_HEADER, standing.get(TOOL_SEARCH_HEADER)), search_in_meta
        )
        header = headers.get(CONVERSATION_HEADER, standing.get(CONVERSATION_HEADER))
        if header is not None or named_in_meta is not None:
            conversation = conversations.named(_conversation_name(header, named_in_meta))
            if caller.is_legacy and jwt is None:
                conversation.client = caller
        return cls(
            caller, method, params, meta, given, conversation, http, peer, jwt, tool_search=search
        )

    def act_for(self, user: User) -> None:
        """Users never share a conversation, even if they share a client or give the same name."""
        self.user, self.conversation = user, self.conversation.part_of(user.key)
        if self.caller.is_legacy:
            self.conversation.client = self.caller

    @property
    def arguments(self) -> Raw:
        """The protocol lets a client leave them out, but many servers insist on an object."""
        arguments = self.params.get("arguments", wire.NULL)
        return _NO_ARGUMENTS if arguments == wire.NULL else arguments

    def text(self, key: str, within: Fields | None = None) -> str:
        value = wire.read(self.params if within is None else within, key, str)
        if value is None or len(value) > MAX_NAME_LENGTH:
            raise RpcError(
                wire.INVALID_PARAMS,
                f"{self.method} needs a string of up to {MAX_NAME_LENGTH} characters in {key}",
            )
        return value


def log_level(fields: Fields, key: str) -> str:
    level = wire.read(fields, key, str)
    if level is None or level not in protocol.LOG_LEVELS:
        levels = ", ".join(protocol.LOG_LEVELS)
        raise RpcError(wire.INVALID_PARAMS, f"The log level must be one of {levels}")
    return level


def meta_of(message: Message) -> Fields:
    meta = (message.params or {}).get("_meta", wire.NULL)
    return {} if meta == wire.NULL else wire.strict_object(meta, "_meta", known=_OWN_META)


def _given(header: bytes | None, in_meta: Raw | None) -> str | None:
    """`_meta` wins. What is not text comes back empty, to be refused and not taken for absent."""
    if in_meta is not None:
        return wire.decode(in_meta, str) or ""
    return None if header is None else header.decode("latin-1")


def _tool_search(header: bytes | None, in_meta: Raw | None) -> bool | None:
    if (word := _given(header, in_meta)) is None:
        return None
    if (choice := word.strip().lower()) not in ("enabled", "disabled"):
        raise RpcError(
            wire.INVALID_PARAMS,
            f"{conventions.TOOL_SEARCH_HEADER} and {conventions.TOOL_SEARCH_META} "
            'take "enabled" or "disabled"',
        )
    return choice == "enabled"


def _conversation_name(header: bytes | None, in_meta: Raw | None) -> str:
    """A name that cannot be read refuses the request, which would otherwise share a session."""
    if in_meta is None:
        name = (header or b"").decode(errors="surrogateescape")
    else:
        name = (wire.decode(in_meta, str) or "").strip()
    if not 0 < len(name) <= MAX_CONVERSATION_NAME_LENGTH:
        raise RpcError(
            wire.INVALID_PARAMS,
            f"{conventions.SESSION_HEADER} and {conventions.SESSION_META} take a string "
            f"of 1 to {MAX_CONVERSATION_NAME_LENGTH} characters",
        )
    return name
