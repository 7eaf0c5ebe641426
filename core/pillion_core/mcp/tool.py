"""One tool as its server listed it: its pin, its hints, and whether it can be offered."""

import json
from functools import cached_property
from typing import Any

from pillion_core.mcp import definitions, digest, param_headers, protocol, wire
from pillion_core.mcp.wire import Fields

_HINTS = ("readOnlyHint", "idempotentHint", "destructiveHint")


class Tool:
    """Owns a tool's definition, both as it was listed and as clients are shown it."""

    def __init__(self, name: str, fields: Fields, from_modern: bool) -> None:
        self.name = name
        self.mirrored: param_headers.Mirrored = {}
        # Why the protocol forbids offering the tool.
        self.defect: str | None = None
        self._listed = self._repaired = fields
        try:
            self._repaired = definitions.tool(fields, any_output=True)
        except definitions.Defect as defect:
            self.defect = f"its {defect}, so clients would reject the whole list"
            return
        schema = self._repaired["inputSchema"]
        if param_headers.ANNOTATION.encode() in bytes(schema):
            try:
                self.mirrored = param_headers.mirrored(wire.plain(schema))
            except ValueError as error:
                self.defect = str(error) if from_modern else None

    def shown(self, *, to_modern: bool) -> Fields:
        """The definition for a client of that era. The tool must have no defect."""
        if to_modern or "outputSchema" not in self._repaired:
            return self._repaired
        return definitions.tool(self._repaired, any_output=False)

    @cached_property
    def digest(self) -> str | None:
        """Of the definition as it was listed, which is what a person has approved."""
        try:
            return digest.digest(
                json.loads(wire.encode(self._listed), object_pairs_hook=_unambiguous)
            )
        except ValueError:
            return None

    @cached_property
    def is_read_only(self) -> bool:
        return self._hints()["readOnlyHint"] is True

    @cached_property
    def is_unsafe_write(self) -> bool:
        """Whether the tool says that repeating a call could do harm."""
        read_only, idempotent, destructive = self._hints().values()
        if read_only is True or idempotent is True:
            return False
        return read_only is False or idempotent is False or destructive is True

    @cached_property
    def annotations(self) -> dict[str, object]:
        """Those that are text or a boolean, which is all that the protocol defines."""
        found = wire.read(self._repaired, "annotations", dict[str, object]) or {}
        return {name: value for name, value in found.items() if isinstance(value, str | bool)}

    @cached_property
    def is_app_only(self) -> bool:
        """Whether it is meant for an app's page and not for a model. In doubt it is."""
        app = self._app()
        if app.get("visibility", wire.NULL) == wire.NULL:
            return False
        return "model" not in (wire.read(app, "visibility", list[object]) or ())

    @cached_property
    def app_page(self) -> str | None:
        """The URI of the page that shows its results."""
        uri = wire.read(self._app(), "resourceUri", str)
        uri = uri or wire.read(self._meta(), "ui/resourceUri", str)
        return uri if uri and uri.startswith(protocol.APP_SCHEME) else None

    def _meta(self) -> Fields:
        return wire.read(self._listed, "_meta", Fields) or {}

    def _app(self) -> Fields:
        return wire.read(self._meta(), "ui", Fields) or {}

    def _hints(self) -> dict[str, bool | None]:
        annotations = wire.read(self._repaired, "annotations", Fields) or {}
        return {name: wire.read(annotations, name, bool) for name in _HINTS}


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a repeated key, since the agent might read the value that was not hashed."""
    if len(fields := dict(pairs)) != len(pairs):
        raise ValueError("a key repeats")
    return fields
