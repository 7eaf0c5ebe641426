"""A copy of one kind's objects, cut down to what the controller reads and kept as compact JSON."""

from collections.abc import Callable, Collection

import msgspec

from pillion_kube.resources.kinds import Json, Key, key_of

# Called with the object before and after. None is an object that does not exist.
Listener = Callable[[Key, Json | None, Json | None], None]

_decode = msgspec.json.Decoder(Json).decode


class Mirror:
    """The objects of one kind, by namespace and name, and the listeners to their changes."""

    wants_all = True

    def __init__(self, trim: Callable[[Json], Json]) -> None:
        self._trim = trim
        self._namespaces: dict[str, dict[str, bytes]] = {}
        self.listeners: list[Listener] = []

    def get(self, key: Key) -> Json | None:
        stored = self._namespaces.get(key[0], {}).get(key[1])
        return _decode(stored) if stored else None

    def names(self, namespace: str) -> Collection[str]:
        return self._namespaces.get(namespace, {}).keys()

    def all(self, namespace: str) -> list[Json]:
        return [_decode(stored) for stored in self._namespaces.get(namespace, {}).values()]

    def put(self, body: Json) -> None:
        key, new = key_of(body), self._trim(body)
        old = self.get(key)
        if new != old:
            self._namespaces.setdefault(key[0], {})[key[1]] = msgspec.json.encode(new)
            self._announce(key, old, new)

    def remove(self, key: Key) -> None:
        if old := self.get(key):
            del self._namespaces[key[0]][key[1]]
            if not self._namespaces[key[0]]:
                del self._namespaces[key[0]]
            self._announce(key, old, None)

    def retain(self, namespace: str, keys: set[Key]) -> None:
        for each in [namespace] if namespace else list(self._namespaces):
            for key in {(each, name) for name in self.names(each)} - keys:
                self.remove(key)

    def _announce(self, key: Key, old: Json | None, new: Json | None) -> None:
        for listener in self.listeners:
            listener(key, old, new)


def without_bulk(body: Json) -> Json:
    """Drops the metadata that repeats the object. In a Secret, that repeats its values too."""
    metadata = {**body["metadata"]}
    metadata.pop("managedFields", None)
    if annotations := metadata.get("annotations"):
        annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return {**body, "metadata": metadata}
