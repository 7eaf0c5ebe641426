"""Builds a JSON Patch whose only operation is `add`."""

from typing import Any

Operation = dict[str, Any]
Path = tuple[str | int, ...]


class Patch:
    """Collects operations. Paths address the unpatched pod, so edit items before inserting any."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.operations: list[Operation] = []
        self._raw = raw

    def set(self, path: Path, value: Any) -> None:
        """Sets a member, creating the mappings above it that the pod lacks."""
        while self._find(path[:-1]) is None:
            path, value = path[:-1], {path[-1]: value}
        self._add(path, value)

    def insert(self, path: Path, *, first: list[Any], last: list[Any], at: int = 0) -> None:
        """Puts `first` at an index of a list and `last` at its end. The list may be absent."""
        if self._find(path):
            for offset, item in enumerate(first):
                self._add((*path, at + offset), item)
            for item in last:
                self._add((*path, "-"), item)
        elif first or last:
            self._add(path, first + last)

    def _find(self, path: Path) -> Any:
        value: Any = self._raw
        for step in path:
            if value is not None:
                value = value[step] if isinstance(step, int) else value.get(step)
        return value

    def _add(self, path: Path, value: Any) -> None:
        pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
        self.operations.append({"op": "add", "path": pointer, "value": value})
