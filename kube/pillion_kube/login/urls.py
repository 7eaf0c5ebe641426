"""Where metadata is looked for, which URLs may be used, and what a resource stands for."""

from collections.abc import Collection
from urllib.parse import unquote, urlsplit

from pillion_core.client.http.addresses import is_loopback
from pillion_core.server_list import is_http_url

MAX_LENGTH = 2048


def is_plain(url: str) -> bool:
    """Whether this is an HTTP URL that every parser, and a person, reads the same way."""
    if len(url) > MAX_LENGTH or not url.isascii() or "\\" in url or not is_http_url(url):
        return False
    parts = urlsplit(url)
    segments = unquote(parts.path).split("/")
    return not set("@%{}") & set(parts.netloc) and not {".", ".."} & set(segments)


def origin(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    port = "" if parts.port in (None, {"http": 80}.get(parts.scheme, 443)) else f":{parts.port}"
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}"


def problem(url: str, trusted: Collection[str], allow_loopback: bool) -> str | None:
    """Why a URL that a server chose must not be used. `trusted` origins are the user's choice."""
    if not is_plain(url):
        return "is not a plain http(s) URL"
    if is_loopback(url):
        return None if allow_loopback else "is on loopback"
    if urlsplit(url).scheme != "https" and origin(url) not in trusted:
        return "is not HTTPS"
    return None


def canonical(address: str) -> str:
    """An address as an RFC 8707 resource, without a query, which may hold a key."""
    path = urlsplit(address).path
    return origin(address) + ("" if path == "/" else path)


def covers(resource: str, address: str) -> bool:
    """Whether the address is the resource, or lies under it."""
    place = canonical(address)
    if not (is_plain(resource) and is_plain(place)):
        return False
    return f"{place}/".startswith(canonical(resource).rstrip("/") + "/")


def same_issuer(one: str, other: str) -> bool:
    """Issuers are compared to the letter, but URL libraries add a slash to a bare origin."""
    short, long = sorted((one, other), key=len)
    return short == long or (long == f"{short}/" and short.count("/") == 2)


def resource_metadata(address: str) -> list[str]:
    root = f"{origin(address)}/.well-known/oauth-protected-resource"
    path = urlsplit(canonical(address)).path
    return list(dict.fromkeys([root + path, root + path.rstrip("/"), root]))


def issuer_metadata(issuer: str) -> list[str]:
    root, path = origin(issuer), urlsplit(issuer).path.rstrip("/")
    places = [
        f"{root}/.well-known/oauth-authorization-server{path}",
        f"{root}/.well-known/openid-configuration{path}",
        f"{root}{path}/.well-known/openid-configuration",
    ]
    return list(dict.fromkeys(places))
