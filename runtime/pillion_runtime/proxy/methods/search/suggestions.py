"""Finds the names that a wrong one may have been meant as."""

import heapq
import operator
from collections import Counter
from collections.abc import Sequence
from itertools import compress, count, repeat

from pillion_core import conventions
from pillion_core.mcp import names
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.methods.search import shelves
from pillion_runtime.proxy.servers.registry import ServerRegistry

MAX_SUGGESTIONS = 3

# The share of the wrong name's runs of three letters that a suggestion must have.
_LEAST_SHARED = 0.4
_MAX_RUNS = 48


async def advice(registry: ServerRegistry, call: Call, wrong: str) -> str:
    """What to add to "Unknown tool". It names only tools that the caller may use."""
    known = [name for shelf in await shelves.current(registry, call) for name in shelf.places]
    guesses = nearest(wrong, known)
    question = f" Did you mean {' or '.join(guesses)}?" if guesses else ""
    return f".{question} {conventions.SEARCH_TOOL} finds tools and gives their arguments."


def nearest(wrong: str, known: Sequence[str]) -> list[str]:
    """Best first. Letter case and separators do not count, and a missing prefix does no harm."""
    meant = _letters(wrong[: names.LONGEST_LIMIT])[-_MAX_RUNS:]
    runs = {meant[start : start + 3] for start in range(max(len(meant) - 2, 1))} - {""}
    spelled = list(map(_letters, known))
    shared: Counter[int] = Counter()
    for run in runs:
        shared.update(compress(count(), map(operator.contains, spelled, repeat(run))))
    scored = [
        (-number, len(known[place]), known[place])
        for place, number in shared.items()
        if number > _LEAST_SHARED * len(runs)
    ]
    return [name for _, _, name in heapq.nsmallest(MAX_SUGGESTIONS, scored)]


def _letters(name: str) -> str:
    return name.casefold().encode(errors="replace").translate(None, b"_-./: ").decode()
