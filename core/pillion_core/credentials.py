"""Which of a server's settings are credentials, and which of them a request carries.

A header is a credential if its value came from a Secret, or if its name or value looks like one.
Others, such as a tenant's name, are ordinary text: they stay in results and beside a run's token.
"""

import base64
import contextlib
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from pillion_core import headers
from pillion_core.config import ServerConfig
from pillion_core.text import without_userinfo

_CREDENTIAL_NAME = re.compile(
    r"(auth|authentication|authorization|assertion|cookie|credentials?|jwt|key|passw(or)?d|secret"
    r"|signature|token|\bpat|\bsig)$"
)
_IDENTIFYING_NAME = re.compile(r"(id|(cache|idempotency|partition|project|routing|space)-?key)$")
_SCHEME = re.compile(r"(?:api-?key|basic|bearer|dpop|token) +\S", re.IGNORECASE)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16,}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PAIR = re.compile(r'(?:^|[\s;,])[\w.-]+="?([^\s;,"]+)')


def is_credential(server: ServerConfig, name: str, value: str) -> bool:
    """Whether that header, or query parameter, proves who is calling."""
    name = name.strip().lower()
    if name in map(str.lower, server.secret_headers) or _SCHEME.match(value):
        return True
    name = name.replace("_", "-")
    if _IDENTIFYING_NAME.search(name):
        return False
    return bool(_CREDENTIAL_NAME.search(name)) or _looks_random(value)


def headers_for(server: ServerConfig, *overrides: Mapping[str, str]) -> dict[str, str]:
    """A server's headers in their order of precedence."""
    scheme = "DPoP" if server.dpop_key else "Bearer"
    bearer = {"Authorization": f"{scheme} {server.bearer}"} if server.bearer else {}
    merged = headers.merge(server.headers, bearer, *overrides)
    return {name: value.strip() for name, value in merged.items()}


def has_own(server: ServerConfig, run: Mapping[str, str]) -> bool:
    """Whether the headers that a run sets include a credential."""
    return any(is_credential(server, name, value) for name, value in run.items())


def for_run(
    server: ServerConfig, shared: Mapping[str, str], run: Mapping[str, str]
) -> tuple[ServerConfig, dict[str, str]]:
    """The address and headers for a run. Its own credential replaces every shared one, since a
    server that got both could act as either."""
    if not has_own(server, run):
        return server, headers.merge(shared, run)
    keep = _kept(server)
    if "authorization" not in keep:
        server = replace(server, url=without_userinfo(server.url))
    kept = {
        name: value
        for name, value in shared.items()
        if name.lower() in keep or not is_credential(server, name, value)
    }
    return server, headers.merge(kept, run)


def has_key_in_address(server: ServerConfig) -> bool:
    """Whether the URL holds a shared credential that may not go beside a run's own."""
    keep = _kept(server)
    return any(name.lower() not in keep for name, _ in _keys_in_address(server))


def secrets(server: ServerConfig, sent: Mapping[str, str]) -> set[str]:
    """The texts that would give a credential away, of the address and of these headers."""
    found = {form for _, key in _keys_in_address(server) for form in (key, unquote(key))}
    for name, value in sent.items():
        if is_credential(server, name, value):
            found.update(_secret_parts(value))
    return found


def _kept(server: ServerConfig) -> set[str]:
    return {name.strip().lower() for name in server.overrides.keep}


def _looks_random(text: str) -> bool:
    words = _LONG_WORD.findall(text)
    return any(not word.isalpha() and not word.isdigit() for word in words)


def _keys_in_address(server: ServerConfig) -> Iterator[tuple[str, str]]:
    """Each key, with the name of its query parameter, or "path" for one in the path."""
    url = urlsplit(server.url)
    for pair in url.query.split("&"):
        name, _, value = pair.partition("=")
        if value and is_credential(server, unquote(name), unquote(value)):
            yield unquote(name), value
    for segment in url.path.split("/") if server.secret_url else ():
        if _looks_random(segment) or _UUID.search(segment):
            yield "path", segment


def _secret_parts(value: str) -> Iterator[str]:
    """A server that echoes a credential often leaves out the scheme, or shows one cookie."""
    scheme, _, rest = value.partition(" ")
    token = rest.strip() if scheme.replace("-", "").isalpha() and " " not in rest.strip() else ""
    yield value
    yield token
    yield from _PAIR.findall(value)
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            yield password or user
