"""The errors of injection: malformed input, and a refused pod."""

from pillion_core.errors import PillionError
from pillion_core.text import visible


class MalformedError(PillionError):
    """The input does not have the shape of what it claims to be."""


class RefusalError(PillionError):
    """The pod is refused. The message gives the reason and the way out."""


def quoted(text: str) -> str:
    """Quotes a pod's own text for a message, escaped and shortened."""
    return f'"{visible(text, limit=100)}"'
