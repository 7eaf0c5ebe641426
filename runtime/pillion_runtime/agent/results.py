"""Turns any MCP tool result into text and images that a model's API accepts."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import mcp_types as types

IMAGE_TYPES = ("image/gif", "image/jpeg", "image/png", "image/webp")
# As base64. It is the lower of the two providers' limits.
MAX_IMAGE_LENGTH = 5 << 20
MAX_IMAGES = 4


@dataclass(frozen=True)
class Image:
    media_type: str
    data: str


@dataclass(frozen=True)
class ToolResult:
    # Never blank, which Anthropic refuses.
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False

    def without_images(self) -> "ToolResult":
        if not self.images:
            return self
        note = "\n[The model's API refused the images, so they are left out.]"
        return ToolResult(self.text + note, (), self.is_error)


def failure(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)


def convert(result: types.CallToolResult, limit: int, redact: Callable[[str], str]) -> ToolResult:
    lines: list[str] = []
    images: list[Image] = []
    for block in result.content:
        if isinstance(block, types.TextContent):
            lines.append(block.text)
        elif isinstance(block, types.ResourceLink):
            lines.append(f"[Link to {block.name}: {block.uri}] {block.description or ''}".rstrip())
        elif not isinstance(block, types.EmbeddedResource):
            lines.append(_binary(block.mime_type, block.data, images))
        elif isinstance(block.resource, types.TextResourceContents):
            lines.append(f"[Resource {block.resource.uri}]\n{block.resource.text}")
        else:
            note = _binary(block.resource.mime_type, block.resource.blob, images)
            lines.append(f"[Resource {block.resource.uri}] {note}")
    # A server that sends both is asked to make the text a copy of the structure.
    has_text = any(isinstance(b, types.TextContent) and b.text.strip() for b in result.content)
    if result.structured_content is not None and not has_text:
        lines.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = redact("\n".join(lines))
    if len(text) > limit:
        text = f"{text[:limit]}\n[Cut: these are the first {limit} of {len(text)} characters.]"
    text = text.encode(errors="replace").decode() if text.strip() else "[No output.]"
    return ToolResult(text, tuple(images), bool(result.is_error))


def _binary(media_type: str | None, data: str, images: list[Image]) -> str:
    """Adds the data to `images` if a model can take it. Returns what stands for it in the text."""
    media_type = (media_type or "application/octet-stream").partition(";")[0].strip().lower()
    if media_type in IMAGE_TYPES and 0 < len(data) <= MAX_IMAGE_LENGTH and len(images) < MAX_IMAGES:
        images.append(Image(media_type, data))
        return f"[Image {len(images)}]"
    return f"[Left out: {len(data.rstrip('=')) * 3 // 4} bytes of {media_type}.]"
