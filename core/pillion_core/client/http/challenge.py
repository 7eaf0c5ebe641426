"""Reads `WWW-Authenticate` (RFC 9110, section 11.6.1) as servers really write it.

The header is untrusted. Parsing never fails, takes linear time, and returns a bounded result.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

MAX_CHARACTERS = 16 << 10
MAX_METADATA_URLS = 4
MAX_SCOPES = 100
_MAX_FLAGS = 20
NONCE_ERROR = "use_dpop_nonce"

_ITEM = re.compile(
    r'(?P<comma>,)|(?P<name>[^\s,="]++)'
    r'(?:\s*+=\s*+(?:"(?P<quoted>(?:[^"\\]|\\.)*+)"?|(?P<bare>[^\s,]*+)))?',
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_SCOPE = re.compile(r"[!#-\[\]-~]{1,512}")


@dataclass(frozen=True)
class Challenge:
    """What a server's `WWW-Authenticate` headers ask of a client."""

    # Every `resource_metadata`, in order, from any scheme (RFC 9728, section 5.1).
    metadata_urls: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    insufficient_scope: bool = False
    # It offers the scheme DPoP (RFC 9449), and not Bearer.
    demands_dpop: bool = False
    # It turned a DPoP proof away only because that lacked the server's current nonce.
    wants_nonce: bool = False

    @property
    def scope_flags(self) -> str:
        """For the end of a login command. A person pastes it, so a scope must stay one word."""
        return "".join(f" --scope {shlex.quote(scope)}" for scope in self.scopes[:_MAX_FLAGS])


def parse(values: Iterable[str]) -> Challenge:
    """Reads all of a response's `WWW-Authenticate` values. What is past a limit is ignored."""
    urls: list[str] = []
    schemes: dict[str, dict[str, str]] = {}
    room = MAX_CHARACTERS
    for value in values:
        for scheme, name, text in _parameters(value[:room]):
            schemes.setdefault(scheme, {}).setdefault(name, text)
            if name == "resource_metadata" and text.strip():
                urls.append(text.strip())
        room = max(room - len(value), 0)
    dpop = schemes.get("dpop", {})
    said = dpop | schemes.get("bearer", {})
    return Challenge(
        tuple(dict.fromkeys(urls))[:MAX_METADATA_URLS],
        scopes([said.get("scope", "")]),
        said.get("error") == "insufficient_scope",
        "dpop" in schemes and "bearer" not in schemes,
        dpop.get("error") == NONCE_ERROR,
    )


def scopes(texts: Iterable[str]) -> tuple[str, ...]:
    """The distinct, valid scopes (RFC 6749, section 3.3) in some space-separated lists."""
    words = (word for text in texts for word in text.split())
    return tuple(dict.fromkeys(filter(_SCOPE.fullmatch, words)))[:MAX_SCOPES]


def _parameters(value: str) -> Iterator[tuple[str, str, str]]:
    """Each with its scheme. A scheme itself comes as a parameter with no name."""
    # Some servers leave the scheme out.
    scheme = "bearer"
    may_be_scheme = True
    for item in _ITEM.finditer(value):
        if item["quoted"] is not None:
            yield scheme, item["name"].lower(), _ESCAPE.sub(r"\1", item["quoted"])
        elif item["bare"] is not None:
            yield scheme, item["name"].lower(), item["bare"]
        elif item["name"] and may_be_scheme:
            scheme = item["name"].lower()
            yield scheme, "", ""
        may_be_scheme = bool(item["comma"])
