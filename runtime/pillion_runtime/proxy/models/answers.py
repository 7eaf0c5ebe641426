"""What a provider's answer becomes on its way to the caller: counted, and without the key.

A stream is passed on a line or a frame at a time, since a key may be split between two reads.
"""

import base64
import re
from collections.abc import Collection
from typing import Protocol

from msgspec import Raw

from pillion_core.mcp import sse, wire
from pillion_core.mcp.redaction import MARK, Redactor
from pillion_runtime.proxy.models import frames
from pillion_runtime.proxy.models.frames import Frame
from pillion_runtime.proxy.models.usage import Usage

# OpenAI quotes the two ends of a key that it refuses, with stars between them.
_MASKED_KEY = re.compile(r"[\w-]{1,64}\*{4,512}[\w-]{1,64}")
_LONGEST_WORD = 15
# One character for each byte. As UTF-8, one emoji would make a whole answer four times as large.
_BYTES = "latin-1"
_ERROR_TYPES = {
    400: "invalid_request_error",
    403: "permission_error",
    404: "not_found_error",
    405: "invalid_request_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


def error_body(message: str, status: int = 502) -> bytes:
    """One shape that OpenAI's, Anthropic's and AWS's SDKs all find their message in."""
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
    return wire.encode({"type": "error", "error": error, "message": message})


class Cleaner:
    """Owns the secrets that one request was sent with."""

    def __init__(self, secrets: Collection[str], status: int) -> None:
        self._may_be_masked = status in (401, 403)
        # Local servers are given a word such as "ollama" for a key, and a model may well say it.
        if status < 300:
            secrets = [secret for secret in secrets if not _is_word(secret)]
        self._redactor = Redactor()
        self._redactor.learn("", {*secrets, *(each.encode().decode(_BYTES) for each in secrets)})

    def __call__(self, data: bytes | bytearray) -> bytes:
        text = self._redactor.text(data.decode(_BYTES))
        if self._may_be_masked:
            text = _MASKED_KEY.sub(MARK, text)
        return text.encode(_BYTES)


def _is_word(text: str) -> bool:
    return len(text) <= _LONGEST_WORD and (text.replace("-", "").isalpha() or text.isdigit())


class Stream(Protocol):
    """Owns the unfinished part of one streamed answer."""

    pending: bytearray

    def feed(self, chunk: bytes) -> bytes:
        """What may be passed on now. An empty chunk is the end. Raises `frames.Damaged`."""

    def failure(self, message: str) -> bytes:
        """A last event that makes an SDK raise, so that a cut answer is not taken as whole."""


class Events:
    """A `Stream` of server-sent events."""

    def __init__(self, usage: Usage, clean: Cleaner, hides_usage: bool) -> None:
        self.pending = bytearray()
        self._usage, self._clean, self._hides_usage = usage, clean, hides_usage

    def feed(self, chunk: bytes) -> bytes:
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if chunk and not end:
            self.pending += chunk
            return b""
        whole, self.pending = bytes(self.pending) + chunk[:end], bytearray(chunk[end:])
        if b'"usage"' in whole:
            lines = whole.splitlines(keepends=True)
            whole = b"".join(line for line in lines if self._is_passed(line))
        return self._clean(whole)

    def failure(self, message: str) -> bytes:
        # The empty line ends whatever event the provider had begun.
        return b"\n" + sse.frame(error_body(message), b"error")

    def _is_passed(self, line: bytes) -> bool:
        is_only_usage = line.startswith(b"data:") and self._usage.note(line[5:])
        return not (is_only_usage and self._hides_usage)


class Frames:
    """A `Stream` of Bedrock's frames, passed on as such or as Anthropic's events."""

    def __init__(self, usage: Usage, clean: Cleaner, as_events: bool) -> None:
        self.pending = bytearray()
        self._usage, self._clean, self._as_events = usage, clean, as_events

    def feed(self, chunk: bytes) -> bytes:
        if self.pending and not chunk:
            raise frames.Damaged
        self.pending += chunk
        return b"".join(map(self._passed, iter(lambda: frames.take(self.pending), None)))

    def failure(self, message: str) -> bytes:
        headers = {b":message-type": b"exception", b":exception-type": b"modelStreamErrorException"}
        return self._passed(Frame(headers, wire.encode({"message": message})))

    def _passed(self, frame: Frame) -> bytes:
        headers = {name: self._clean(value)[:0x7FFF] for name, value in frame.headers.items()}
        payload = content = self._clean(frame.payload)
        if headers.get(b":event-type") == b"chunk":
            # InvokeModel wraps each of the model's own events in base64.
            try:
                content = self._clean(base64.b64decode(_text(payload, "bytes")))
            except ValueError:
                raise frames.Damaged from None
            payload = wire.encode({"bytes": content})
        self._usage.note(content)
        return _as_event(headers, content) if self._as_events else Frame(headers, payload).encode()


def _as_event(headers: dict[bytes, bytes], content: bytes) -> bytes:
    if headers.get(b":message-type") != b"event":
        kind = headers.get(b":exception-type") or headers.get(b":error-code", b"error")
        said = _text(content, "message") or "Bedrock ended the stream"
        return sse.frame(error_body(f"{kind.decode(errors='replace')}: {said}"), b"error")
    name = _text(content, "type")
    return sse.frame(wire.one_line(content), name.encode()) if name.isidentifier() else b""


def _text(data: bytes, key: str) -> str:
    """One string of a JSON object, or an empty one."""
    return wire.read(wire.decode(Raw(data), wire.Fields) or {}, key, str) or ""
