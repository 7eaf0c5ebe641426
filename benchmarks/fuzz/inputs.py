"""Makes several values, or a stream's pieces, out of a fuzzer's one string of bytes."""

import json
from collections.abc import Iterator
from typing import Any

# No UTF-8 text has this byte.
APART = b"\xff"


def texts(data: bytes, count: int) -> list[str]:
    parts = [*data.split(APART, count - 1), *[b""] * count][:count]
    return [part.decode(errors="ignore") for part in parts]


def pieces(data: bytes, sizes: bytes) -> Iterator[bytes]:
    """Cut at lengths from 1 to 16, which `sizes` gives in turn."""
    at = turn = 0
    while at < len(data):
        size = sizes[turn % len(sizes)] % 16 + 1 if sizes else 1
        yield data[at : at + size]
        at, turn = at + size, turn + 1


def strict_json(text: str | bytes, **options: Any) -> Any:
    """Python's `json`, less the NaN and Infinity that it adds to the format."""

    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse, **options)
