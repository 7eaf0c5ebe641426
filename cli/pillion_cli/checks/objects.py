"""The objects that checks read, and stand-ins for those that are kept elsewhere."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from pillion_cli.checks.findings import Subject
from pillion_kube.resources.base import InvalidError, Resource
from pillion_kube.resources.kinds import Json, Kind, key_of

_Resource = TypeVar("_Resource", bound=Resource)
_Place = tuple[Kind, str, str]


class Objects:
    """A `Lookup` that also knows each object's file, and which objects are only stand-ins."""

    def __init__(self) -> None:
        self._bodies: dict[tuple[Kind, str], dict[str, Json]] = defaultdict(dict)
        self._files: dict[_Place, str] = {}
        self._stand_ins: set[_Place] = set()

    def put(self, kind: Kind, body: Json, file: str | None = None) -> None:
        """Adds or replaces an object."""
        namespace, name = key_of(body)
        self._bodies[kind, namespace][name] = body
        if file:
            self._files[kind, namespace, name] = file

    def stand_in(self, kind: Kind, body: Json) -> None:
        """Adds an object that lets others resolve, and of which no check may say anything."""
        self.put(kind, body)
        self._stand_ins.add((kind, *key_of(body)))

    def is_stand_in(self, kind: Kind, namespace: str, name: str) -> bool:
        return (kind, namespace, name) in self._stand_ins

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        return self._bodies.get((kind, namespace), {}).get(name)

    def all(self, kind: Kind, namespace: str) -> Sequence[Json]:
        return list(self._bodies.get((kind, namespace), {}).values())

    def real(self, kind: Kind, namespace: str) -> list[Json]:
        return [b for b in self.all(kind, namespace) if not self.is_stand_in(kind, *key_of(b))]

    def parsed(self, kind: Kind, namespace: str, model: type[_Resource]) -> Iterator[_Resource]:
        """The real ones that are valid. Another check reports the others."""
        for body in self.real(kind, namespace):
            with contextlib.suppress(InvalidError):
                yield model.parse(body)

    def namespaces(self, *kinds: Kind) -> set[str]:
        """Those that have a real object of one of the kinds."""
        return {
            name for kind, name in list(self._bodies) if kind in kinds and self.real(kind, name)
        }

    def subject(self, kind: Kind, namespace: str, name: str) -> Subject:
        return Subject(kind.name, name, namespace or None, self._files.get((kind, namespace, name)))
