"""The two ways in which a pod fails: it is not a pod, or it is one that must not run."""

from pillion_core.errors import PillionError
from pillion_core.text import visible


class MalformedError(PillionError):
    """The input does not have the shape of what it claims to be."""


class RefusalError(PillionError):
    """The pod is refused. The message gives the reason and the way out."""


def quoted(text: str) -> str:
    """A pod's own text, fit for a message."""
    return f'"{visible(text, limit=100)}"'
