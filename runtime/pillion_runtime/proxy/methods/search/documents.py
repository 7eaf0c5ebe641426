"""What is read of a tool's definition, and how much each part counts."""

from msgspec import Raw

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.methods.search.index import Document, Field

MAX_PARAMETERS = 100

_SERVER = Field(weight=2.0, usual_length=2)
_NAME = Field(weight=3.0, usual_length=3)
_DESCRIPTION = Field(weight=1.0, usual_length=25)
_PARAMETERS = Field(weight=0.5, usual_length=25)


def of(server: str, name: str, definition: Fields) -> Document:
    """`name` is without the server's prefix."""
    annotations = wire.read(definition, "annotations", Fields) or {}
    title = _text(definition, "title") or _text(annotations, "title")
    schema = wire.read(definition, "inputSchema", Fields) or {}
    parameters = list((wire.read(schema, "properties", Fields) or {}).items())[:MAX_PARAMETERS]
    return (
        (_SERVER, server),
        (_NAME, name),
        (_DESCRIPTION, f"{title} {_text(definition, 'description')}"),
        (_PARAMETERS, " ".join(f"{key} {_about(value)}" for key, value in parameters)),
    )


def _about(parameter: Raw) -> str:
    schema = wire.decode(parameter, Fields) or {}
    return " ".join([_text(schema, "description"), *(wire.read(schema, "enum", list[str]) or ())])


def _text(fields: Fields, key: str) -> str:
    return wire.read(fields, key, str) or ""
