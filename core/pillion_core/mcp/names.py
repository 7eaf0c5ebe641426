"""Turns a server's own names into `server__tool` names that every model provider accepts.

A name depends on nothing but its own server and tool, so it is the same in every pod and no other
tool's coming or going changes it. It is left as it is when that is unambiguous: both parts are
portable, and the first `__` is the separator. Any other name is cleaned and gets a hash.
"""

import hashlib
import re

SEPARATOR = "__"
# Providers allow 64 characters, and an arkonis-style agent puts "mcp__" in front.
MAX_LENGTH = 59
SHORTEST_LIMIT = 16
LONGEST_LIMIT = 128

_PLAIN_SERVER = re.compile(r"[A-Za-z](?:_?[A-Za-z0-9-])*")
_PLAIN_TOOL = re.compile(r"[A-Za-z0-9_-]+")
_NOT_PORTABLE = re.compile(r"[^A-Za-z0-9_-]")


def prefixed(server: str, tool: str, limit: int = MAX_LENGTH) -> str:
    name = f"{server}{SEPARATOR}{tool}"
    if len(name) <= limit and _PLAIN_SERVER.fullmatch(server) and _PLAIN_TOOL.fullmatch(tool):
        return name
    identity = f"{len(server)}:{name}".encode(errors="surrogatepass")
    suffix = "_" + hashlib.sha256(identity).hexdigest()[:8]
    return (prefix(server, limit) + _NOT_PORTABLE.sub("_", tool))[: limit - len(suffix)] + suffix


def alias(server: str, name: str, limit: int = MAX_LENGTH) -> str:
    """A name that an Agent chose. It gets no prefix, unless it is unfit or could pass for one."""
    is_fit = len(name) <= limit and _PLAIN_SERVER.fullmatch(name)
    return name if is_fit else prefixed(server, f"{name}.", limit)


def prefix(server: str, limit: int = MAX_LENGTH) -> str:
    """How the server's names start when they have to be cleaned. It leaves room for the tool."""
    cleaned = _NOT_PORTABLE.sub("_", server)
    if not cleaned[:1].isalpha():
        cleaned = "s" + cleaned
    return cleaned[: (limit - 9) // 2] + SEPARATOR
