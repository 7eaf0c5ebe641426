"""What the text of a CEL expression shows: which names it reads, and the most it can cost.

The library counts only the turns of loops, and one turn can compare or copy any amount. So an
expression runs in its caller's process only if this estimate shows that it ends quickly.
"""

import json
import math
import re
from dataclasses import dataclass
from functools import lru_cache

# A step is one character of the expression meeting one byte of data.
QUICK_STEPS = 4_000_000
SMALL_STEPS = 200_000

_TOKEN = re.compile(
    r"""//[^\n]*
    | [bB]?[rR](?: \"\"\".*?\"\"\" | '''.*?''' | "[^"\n]*" | '[^'\n]*' )
    | [bB]?(?: \"\"\"(?:\\.|[^\\])*?\"\"\" | '''(?:\\.|[^\\])*?'''
             | "(?:\\.|[^\\"\n])*" | '(?:\\.|[^\\'\n])*' )
    | `[^`]*` | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_LOOPS = frozenset({"all", "exists", "exists_one", "filter", "map"})
_STANDARD = _LOOPS.union(
    ("bool", "bytes", "contains", "double", "duration", "dyn", "endsWith", "has", "in", "int"),
    ("matches", "size", "startsWith", "string", "timestamp", "type", "uint"),
)
# The functions of the strings extension whose work and result are no larger than their input.
_LINEAR = frozenset({"charAt", "lowerAscii", "split", "substring", "trim", "upperAscii"})
# A Unicode class is thousands of instructions, and a numeric escape can spell any other syntax.
_OPAQUE_PATTERN = re.compile(r"\\[pPxXuU0-3]")
_REPEAT = re.compile(r"\{(?:\d*,)?(\d{1,4}),?\}")


@dataclass(frozen=True)
class Outline:
    """One expression's names, and the terms of its cost."""

    words: frozenset[str]
    # Each `variable.field` that it has, but for those of a loop's variable.
    selections: frozenset[tuple[str, str]]
    # The top-level arguments that it names, and whether it can read others too.
    arguments: frozenset[str]
    reads_any_argument: bool
    # The other names that it may look up in an object.
    inner_keys: frozenset[str]
    # The literals that it uses as regular expressions, as they are written.
    patterns: tuple[str, ...]
    needs_strings: bool
    length: int
    commas: int
    loops: int
    # What each step can cost at most. It is infinite if the text does not show that.
    weight: float
    # It searches data for other data, which can take the product of their sizes.
    is_quadratic: bool

    def is_quick(self, size: int, commas: int) -> bool:
        """Whether it ends quickly on any JSON data of that many bytes and commas."""
        return self._steps(size, commas) <= QUICK_STEPS

    def small_bytes(self) -> int:
        """A size up to which any JSON data takes it next to no time and memory."""
        sizes = (1 << power for power in range(16, 0, -1))
        return next((size for size in sizes if self._steps(size, size // 2) <= SMALL_STEPS), 0)

    def _steps(self, size: int, commas: int) -> float:
        size += self.length
        steps = self.weight * self.length * size * (size if self.is_quadratic else 1)
        items = size if "split" in self.words else commas + self.commas + 2
        return steps * math.pow(items, self.loops)


@lru_cache(maxsize=1024)
def of(expression: str) -> Outline:
    tokens = [token for token in _TOKEN.findall(expression) if not token.startswith("//")]
    # Each token with the two before it and the three after it.
    padded = ["", "", *tokens, "", "", ""]
    places = [padded[index : index + 6] for index in range(len(tokens))]
    calls = [place for place in places if place[2].isidentifier() and place[3] == "("]
    called = {place[2] for place in calls}
    loop_variables = [place[4] for place in calls if place[2] in _LOOPS]
    loops = len(loop_variables)
    patterns = [_sole_literal(place) for place in calls if place[2] == "matches"]
    # A loop's variable can stand for a sum or a mapped list, which doubles with each loop.
    grows = loops > 2 or (loops > 0 and ("+" in tokens or "map" in called))
    is_unknown = grows or not called <= _STANDARD | _LINEAR
    named = [_argument(place) for place in places if place[2] == "args"]
    # In `prefix + "name" in args`, the literal is only a part of the name.
    if any(place[0] == "+" and place[2:4] == ["in", "args"] for place in places):
        named.append(None)
    return Outline(
        words=frozenset(filter(str.isidentifier, tokens)),
        selections=frozenset(
            (place[2], place[4])
            for place in places
            if place[1] != "." and place[3] == "." and place[5] != "("
            if place[2] not in loop_variables
        ),
        arguments=frozenset(name for name in named if name is not None),
        reads_any_argument=None in named,
        inner_keys=frozenset(filter(None, map(_inner_key, places))),
        patterns=tuple(filter(None, patterns)),
        needs_strings=not called <= _STANDARD,
        length=len(expression),
        commas=tokens.count(","),
        loops=min(loops, 3),
        weight=math.inf if is_unknown else max(map(_pattern_weight, patterns), default=1),
        is_quadratic=any(p[2] in ("contains", "split") and not _sole_literal(p) for p in calls),
    )


def matching(pattern: str) -> str:
    """The condition that `args.text` matches a regular expression."""
    return f"args.text.matches({json.dumps(pattern, ensure_ascii=False)})"


def _is_literal(token: str) -> bool:
    return len(token) > 1 and token[-1] in "\"'"


def _text(token: str) -> str | None:
    """The value of a string literal that has no prefix and no escape."""
    is_plain = _is_literal(token) and token[0] == token[-1] != token[1] and "\\" not in token
    return token[1:-1] if is_plain else None


def _sole_literal(call: list[str]) -> str | None:
    return call[4] if _is_literal(call[4]) and call[5] == ")" else None


def _argument(place: list[str]) -> str | None:
    """The name in `args.name`, `args["name"]` or `"name" in args`."""
    before, operator, _, opening, name, closing = place
    if opening == "." and closing != "(":
        return name.strip("`")
    if opening == "[" and closing == "]":
        return _text(name)
    return _text(before) if operator == "in" and opening not in (".", "[") else None


def _inner_key(place: list[str]) -> str | None:
    owner, opening, token, after, container, then = place
    if opening == "." and after != "(" and owner not in ("args", "tool", "user"):
        return token.strip("`")
    is_index = opening == "[" and after == "]" and owner not in ("args", "in")
    is_sought = after == "in" and (container != "args" or then in (".", "["))
    return _text(token) if is_index or is_sought else None


def _pattern_weight(literal: str | None) -> float:
    """About how many instructions a regular expression compiles to."""
    if literal is None or _OPAQUE_PATTERN.search(literal):
        return math.inf
    # RE2 refuses repeats that come to more than 1000.
    repeats = math.prod(int(count) + 1 for count in _REPEAT.findall(literal))
    return len(literal) * min(repeats, 1001)
