"""The kubelet's `$(VARIABLE)` syntax in a container's variables and arguments."""

import re
from collections.abc import Callable

_TOKEN = re.compile(r"\$\$|\$\(([^)]{0,512})\)")


def escape(text: str) -> str:
    """What to write so that the container gets exactly `text`."""
    return text.replace("$", "$$")


def expand(text: str, lookup: Callable[[str], str | None]) -> str:
    """What the container gets. A reference for which `lookup` gives None stays as it is."""

    def replace(match: re.Match[str]) -> str:
        value = "$" if match[1] is None else lookup(match[1])
        return match[0] if value is None else value

    return _TOKEN.sub(replace, text)
