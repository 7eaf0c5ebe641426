"""One JSON object per line on stderr, for Pillion's own lines and for its libraries'.

The proxy logs every call, and the standard logger would cost a tenth of that call, so Pillion's
lines go straight to the stream.
"""

import logging
import re
import sys
import traceback
from datetime import UTC, datetime

import msgspec

LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
}

_encode = msgspec.json.Encoder(enc_hook=str).encode
_NOT_ASCII = re.compile(r"[^\x00-\x7e]")
_threshold = logging.INFO


def configure(level: str = "info") -> None:
    global _threshold
    _threshold = LEVELS[level]
    # Below warnings, HTTP libraries log URLs and headers, which can hold credentials.
    logging.basicConfig(
        level=max(_threshold, logging.WARNING), handlers=[_LibraryHandler()], force=True
    )


def debug(message: str, /, **fields: object) -> None:
    write("debug", message, fields)


def info(message: str, /, **fields: object) -> None:
    write("info", message, fields)


def warning(message: str, /, **fields: object) -> None:
    write("warning", message, fields)


def error(message: str, /, **fields: object) -> None:
    write("error", message, fields)


def bug(message: str, cause: BaseException, /, **fields: object) -> None:
    """Logs an unexpected exception's type and place. Its text may hold a credential."""
    error(message, **fields, **_origin(cause))


def _origin(cause: BaseException) -> dict[str, object]:
    frames = traceback.extract_tb(cause.__traceback__)[-8:]
    return {"exception": type(cause).__name__, "at": [f"{f.filename}:{f.lineno}" for f in frames]}


def is_enabled(level: str) -> bool:
    return LEVELS[level] >= _threshold


def write(level: str, message: str, fields: dict[str, object]) -> None:
    if is_enabled(level):
        head = {"time": datetime.now(UTC), "level": level, "message": message}
        write_encoded([_encode(head | fields)])


def write_encoded(records: list[bytes]) -> None:
    """A line for each JSON object, whatever the level."""
    text = ""
    for record in records:
        line = record.decode()
        # The encoder escapes every other ASCII control character, and this test is the quicker.
        is_plain = (line.isascii() and "\x7f" not in line) or line.isprintable()
        text += (line if is_plain else _NOT_ASCII.sub(_escape, line)) + "\n"
    sys.stderr.write(text)


def _escape(match: re.Match[str]) -> str:
    units = match[0].encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)


class _LibraryHandler(logging.Handler):
    """Writes libraries' log records in the same format."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info[1] if record.exc_info else None
        fields = {"logger": record.name, **(_origin(cause) if cause else {})}
        level = "warning" if record.levelno < logging.ERROR else "error"
        write(level, record.getMessage(), fields)
