"""The globs of `allow` and `deny`, on a tool's own name or on the name that agents see.

A pattern is tried on `server__tool` only if its part before the first `__` fits the server's name.
Otherwise `d*`, meant for the tools that start with d, would match every tool of the server `docs`.
"""

from fnmatch import fnmatchcase

from pillion_core.mcp import names


def is_prefixed(pattern: str, server: str, limit: int = names.MAX_LENGTH) -> bool:
    """Whether the pattern starts with the server's prefix."""
    prefixes = server + names.SEPARATOR, names.prefix(server, limit), names.prefix(server)
    head = "".join(pattern.partition(names.SEPARATOR)[:2])
    return names.SEPARATOR in pattern and any(
        pattern.startswith(prefix) or fnmatchcase(prefix, head) for prefix in prefixes
    )


def matches(pattern: str, server: str, tool: str, limit: int = names.MAX_LENGTH) -> bool:
    """Whether the pattern means this tool. `limit` is the pod's longest prefixed name."""
    if fnmatchcase(tool, pattern):
        return True
    if not is_prefixed(pattern, server, limit):
        return False
    # A policy binds every pod alike, so a name that was shortened for any of them counts too.
    shown = {names.prefixed(server, tool, n) for n in (limit, names.MAX_LENGTH)}
    whole = {server + names.SEPARATOR + tool, names.prefix(server, limit) + tool}
    return any(fnmatchcase(name, pattern) for name in shown | whole)


def matches_whole(pattern: str, server: str, tool: str, limit: int = names.MAX_LENGTH) -> bool:
    """Whether an Agent's pattern, which is always on `server__tool`, means this tool."""
    whole = server + names.SEPARATOR + tool, names.prefixed(server, tool, limit)
    return any(fnmatchcase(name, pattern) for name in whole)


def may_reach(pattern: str, server: str) -> bool:
    """Whether an Agent's pattern could mean one of the server's tools, whatever they are named."""
    head, separator, _ = pattern.partition(names.SEPARATOR)
    prefixes = server + names.SEPARATOR, names.prefix(server)
    if separator and is_prefixed(pattern, server):
        return True
    starts = (head[: index + 1] for index, char in enumerate(head) if char == "*")
    return not separator and any(fnmatchcase(p, start) for start in starts for p in prefixes)
