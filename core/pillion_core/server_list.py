"""`AGENT_MCP_SERVERS`: a JSON array of `{name, url}`, and the proxy's URLs that go in it."""

import json
from collections.abc import Iterable, Sequence
from urllib.parse import quote, urlsplit

import msgspec

from pillion_core.config import InlineServer
from pillion_core.errors import PillionError

MAX_CHARACTERS = 64 << 10
MAX_NAME_LENGTH = 253
# The name of the one entry that stands for all of a pod's servers.
AGGREGATE_NAME = "mcp"


class ServerListError(PillionError):
    """The list cannot be used. The message never quotes a URL, which may hold a key."""


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    """One server of the list, as the variable spells it."""

    name: str
    url: str


def parse(text: str) -> list[InlineServer]:
    """Reads the list. `null` and an empty text are the empty list."""
    if len(text) > MAX_CHARACTERS:
        raise ServerListError(f"the list is longer than {MAX_CHARACTERS} characters")
    try:
        entries = msgspec.json.decode(text.strip() or "null", type=list[_Entry] | None)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ServerListError(f'expected a JSON array of {{"name", "url"}}: {error}') from None
    servers = [InlineServer(entry.name.strip(), entry.url.strip()) for entry in entries or []]
    check(servers)
    return servers


def check(servers: Iterable[InlineServer]) -> None:
    """Refuses a name that cannot be a route, a repeated name, and a URL that is not HTTP."""
    seen = set()
    for server in servers:
        name = server.name
        if not (name.strip(".") and name.isprintable()) or "/" in name:
            raise ServerListError(f"the name {name!r} must be printable text without a slash")
        if len(name) > MAX_NAME_LENGTH:
            raise ServerListError(f"a name is longer than {MAX_NAME_LENGTH} characters")
        if name in seen:
            raise ServerListError(f"the name {name!r} appears twice")
        if not is_http_url(server.url):
            raise ServerListError(f"the url of {name!r} must be a full http:// or https:// URL")
        seen.add(name)


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        # A resolver encodes the host this way, and fails on an empty or overlong label.
        host = (parts.hostname or "").encode("idna")
        usable = parts.scheme in ("http", "https") and bool(host) and parts.port != 0
    except ValueError:
        return False
    return usable and url.isprintable() and " " not in url


def dumps(servers: Iterable[InlineServer]) -> str:
    return json.dumps([{"name": server.name, "url": server.url} for server in servers])


def aggregate_url(port: int) -> str:
    """The value of `AGENT_MCP_URL`."""
    return f"http://127.0.0.1:{port}/mcp"


def through_proxy(port: int, names: Sequence[str] | None) -> list[InlineServer]:
    """One entry per named server at its own route or, for None, one for all of them."""
    base = f"http://127.0.0.1:{port}"
    if names is None:
        return [InlineServer(AGGREGATE_NAME, f"{base}/sse")]
    return [InlineServer(name, f"{base}/servers/{quote(name, safe='')}/sse") for name in names]
