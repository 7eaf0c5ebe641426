"""Turns any MCP tool result into text and images that a model's API accepts."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_core.server_errors import ServerError

IMAGE_TYPES = ("image/gif", "image/jpeg", "image/png", "image/webp")
# As base64. It is the lower of the two providers' limits.
MAX_IMAGE_LENGTH = 5 << 20
MAX_IMAGES = 4
NOTE_PREFIX = "[Pillion] "
# How the sidecar's notes begin.
_SIDECAR_NOTE = "Note on MCP server "
MAX_NOTES = 4
MAX_NOTE_LENGTH = 1000


@dataclass(frozen=True)
class Image:
    """A picture for a model, as base64."""

    media_type: str
    data: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True)
class ToolResult:
    """A result as a model gets it. The text is never blank, which Anthropic refuses."""

    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False

    @property
    def marked_text(self) -> str:
        """For an API that has no other way to say that a call failed."""
        return f"Error: {self.text}" if self.is_error else self.text

    def without_images(self) -> "ToolResult":
        if not self.images:
            return self
        note = "\n[The model's API refused the images, so they are left out.]"
        return ToolResult(self.text + note, (), self.is_error)


class Content(msgspec.Struct, rename="camel"):
    """An item of a result's content, of any type, or the resource that one embeds."""

    type: str = ""
    text: str | None = None
    data: str | None = None
    blob: str | None = None
    mime_type: str | None = None
    uri: str | None = None
    name: str | None = None
    description: str | None = None
    resource: "Content | None" = None


class CallResult(msgspec.Struct, rename="camel"):
    """A tool's result as its server sent it."""

    content: list[Content] | None = None
    structured_content: Any = None
    is_error: bool | None = None
    meta: Any = msgspec.field(name="_meta", default=None)

    def with_note(self, note: str) -> "CallResult":
        content = [*(self.content or ()), Content("text", f"{NOTE_PREFIX}{note}")]
        return msgspec.structs.replace(self, content=content)


def read(fields: Fields) -> CallResult:
    try:
        return msgspec.convert(wire.plain(fields), CallResult)
    except (ValueError, RecursionError):
        raise ServerError("the tool ran, but its result is not valid MCP") from None


def failure(message: str) -> CallResult:
    return CallResult([Content("text", message)], is_error=True)


def convert(result: CallResult, limit: int, redact: Callable[[str], str]) -> ToolResult:
    content, images = list(result.content or ()), list[Image]()
    # Notes come last. They are not the tool's output, so the cut must spare them.
    notes: list[str] = []
    while content and len(notes) < MAX_NOTES and _is_note(content[-1]):
        notes.insert(0, content.pop().text or "")
    lines = [_line(item, images) for item in content]
    # A server that sends both is asked to make the text a copy of the structure.
    has_text = any(item.text and item.text.strip() for item in content)
    if result.structured_content is not None and not has_text:
        lines.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = redact("\n".join(lines))
    if len(text) > limit:
        text = f"{text[:limit]}\n[Cut: these are the first {limit} of {len(text)} characters.]"
    text = "\n".join([text if text.strip() else "[No output.]", *map(redact, notes)])
    return ToolResult(text.encode(errors="replace").decode(), tuple(images), bool(result.is_error))


def _is_note(item: Content) -> bool:
    text = item.text or ""
    return text.startswith((NOTE_PREFIX, _SIDECAR_NOTE)) and len(text) <= MAX_NOTE_LENGTH


def _line(item: Content, images: list[Image]) -> str:
    if item.type == "resource_link":
        return f"[Link to {item.name}: {item.uri}] {item.description or ''}".rstrip()
    if resource := item.resource:
        separator = " " if resource.text is None else "\n"
        return f"[Resource {resource.uri}]{separator}{_line(resource, images)}"
    if item.text is not None:
        return item.text
    return _binary(item.mime_type, item.data or item.blob or "", images)


def _binary(media_type: str | None, data: str, images: list[Image]) -> str:
    """Adds the data to `images` if a model can take it. Returns what stands for it in the text."""
    media_type = (media_type or "application/octet-stream").partition(";")[0].strip().lower()
    if media_type in IMAGE_TYPES and 0 < len(data) <= MAX_IMAGE_LENGTH and len(images) < MAX_IMAGES:
        images.append(Image(media_type, data))
        return f"[Image {len(images)}]"
    return f"[Left out: {len(data.rstrip('=')) * 3 // 4} bytes of {media_type}.]"
