"""Reads the folder of tools and queries, which is not part of the repository."""

import gzip
import itertools
from pathlib import Path
from typing import Any

import msgspec

from pillion_core.errors import PillionError

# Each server's tool definitions, by the server's name.
Lists = dict[str, list[dict[str, Any]]]


class Query(msgspec.Struct):
    """A search, and the tool that it should find."""

    query: str
    server: str
    tool: str


def read(folder: Path) -> tuple[Lists, list[Query]]:
    file = folder / "tools.json.gz"
    try:
        lists = msgspec.json.decode(_text(gzip.decompress(file.read_bytes())), type=Lists)
        file = folder / "queries.jsonl"
        queries = msgspec.json.Decoder(Query).decode_lines(_text(file.read_bytes()))
    except (OSError, EOFError, ValueError) as error:
        raise PillionError(f"cannot read {file}: {error}") from None
    if len(queries) < 2 or not any(lists.values()):
        raise PillionError(f"{folder} needs some tools, and two queries or more")
    return lists, queries


def multiplied(lists: Lists, count: int, *, as_servers: bool) -> Lists:
    """Numbered copies up to `count` tools: of each server, or of the tools within it."""
    every = [(server, tool) for server, tools in lists.items() for tool in tools]
    copies = ((number, *entry) for number in itertools.count() for entry in every)
    many: Lists = {}
    for number, server, tool in itertools.islice(copies, count):
        name = f"{server}-{number}" if as_servers else server
        many.setdefault(name, []).append({**tool, "name": f"{tool['name']}_{number}"})
    return many


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig")
