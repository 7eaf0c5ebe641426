"""What a check finds. Each check is a generator of findings about one link of the chain."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from pillion_core.errors import PillionError
from pillion_kube.client.api import KubeError

Result = Literal["ok", "warning", "failure", "unknown"]


class Subject(NamedTuple):
    """The object that a finding is about. `file` is None if it came from a cluster."""

    kind: str
    name: str
    namespace: str | None = None
    file: str | None = None


class Note(NamedTuple):
    """One result of a check, with the fix if it is not ok."""

    result: Result
    message: str
    fix: str | None = None
    object: Subject | None = None
    field: str | None = None

    def about(self, subject: Subject, field: str | None = None) -> "Note":
        return self._replace(object=subject, field=field)


class Finding(NamedTuple):
    """A note, with the check and the namespace that it belongs to."""

    check: str
    namespace: str | None
    result: Result
    message: str
    fix: str | None
    object: Subject | None = None
    field: str | None = None

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"object": self.object and self.object._asdict()}


def ok(message: str) -> Note:
    return Note("ok", message)


def warning(message: str, fix: str) -> Note:
    return Note("warning", message, fix)


def failure(message: str, fix: str) -> Note:
    return Note("failure", message, fix)


def unknown(message: str, fix: str = "ask someone with more rights to run this check") -> Note:
    return Note("unknown", message, fix)


def guarded(notes: Iterable[Note]) -> Iterator[Note]:
    """Turns a check's error into a note, so that the later checks still run."""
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
