"""What a check finds. Each check is a generator of findings about one link of the chain."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pillion_cli.kube import KubeError
from pillion_core.errors import PillionError

Result = Literal["ok", "warning", "failure", "unknown"]


class Note(NamedTuple):
    result: Result
    message: str
    fix: str | None = None


class Finding(NamedTuple):
    check: str
    namespace: str | None
    result: Result
    message: str
    fix: str | None


def ok(message: str) -> Note:
    return Note("ok", message)


def warning(message: str, fix: str) -> Note:
    return Note("warning", message, fix)


def failure(message: str, fix: str) -> Note:
    return Note("failure", message, fix)


def unknown(message: str, fix: str = "ask someone with more rights to run this check") -> Note:
    return Note("unknown", message, fix)


def guarded(notes: Iterable[Note]) -> Iterator[Note]:
    """A check that cannot finish says so, and the next one runs."""
    try:
        yield from notes
    except PillionError as error:
        if isinstance(error, KubeError) and error.status == 403:
            yield unknown(str(error))
        else:
            yield failure(str(error), "remove that cause and check again")


def some(names: Iterable[str], limit: int = 5) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more
