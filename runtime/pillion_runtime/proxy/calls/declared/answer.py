"""From an API's response to a tool's result: bounded, as text, and with no credential in it."""

import base64
import re
from http import HTTPStatus

from pillion_core.client.http.origin import Origin
from pillion_core.client.http.response import Response
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_core.memory import Allowance
from pillion_core.text import visible
from pillion_runtime.proxy.calls import own_tool

MAX_BYTES = 4 << 20
# Of an error's body, which may be a whole web page.
MAX_ERROR_CHARACTERS = 4000

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CHARSET = re.compile(
    r'charset="?(utf-16(?:[bl]e)?|iso-8859-(?:[1-9]|1[013-6])|windows-125[0-8]'
    r"|shift_jis|euc-jp|euc-kr|gbk|gb2312|gb18030|big5)\b"
)
# JSON spells each of these with six characters, and text has next to none.
_CONTROLS = bytes([*range(8), 11, *range(14, 32)])


async def of(response: Response, origin: Origin, allowance: Allowance) -> Fields:
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == response.status), "")
    status = f"{origin.server.label}: it answered HTTP {response.status}{phrase}"
    body = await _body(response, origin, allowance)
    if body is None:
        # A part could end within a credential, or be JSON that a filter can no longer read.
        return _failure(
            f"{status}, with more than {MAX_BYTES >> 20} MiB, so the answer is left out"
        )
    text = _text(body, response)
    text = text and redacted(text, origin)
    if not 200 <= response.status < 300:
        return _failure(f"{status}: {text[:MAX_ERROR_CHARACTERS]}" if text else status)
    if text is not None:
        return own_tool.content(text or f"HTTP {response.status}{phrase}")
    if response.media_type in _IMAGES:
        image = {
            "type": "image",
            "mimeType": response.media_type,
            "data": base64.b64encode(body).decode(),
        }
        return {"content": wire.raw([image])}
    kind = visible(redacted(response.media_type, origin), limit=80) or "no stated type"
    return own_tool.content(f"{status}, with {len(body):,} bytes that are not text ({kind})")


def redacted(text: str, origin: Origin) -> str:
    for redactor in origin.redactors:
        text = redactor.text(text)
    return text


async def _body(response: Response, origin: Origin, allowance: Allowance) -> bytearray | None:
    """None if it is over the limit."""
    body = bytearray()
    while response.announced_bytes <= MAX_BYTES and len(body) <= MAX_BYTES:
        if not (chunk := await response.next_chunk()):
            return body
        body += chunk
        await allowance.cover(len(body), origin.server.name)
    return None


def _text(body: bytearray, response: Response) -> str | None:
    """None if the body is not text."""
    if response.media_type in _IMAGES:
        return None
    charset = _CHARSET.search((response.header("Content-Type") or "").lower())
    text = body.decode(charset[1] if charset else "utf-8-sig", errors="replace")
    data = text.encode() if charset else body
    controls = len(data) - len(data.translate(None, _CONTROLS))
    return None if b"\0" in data or controls > len(data) // 4 else text


def _failure(text: str) -> Fields:
    return {**own_tool.content(text), "isError": wire.raw(True)}
