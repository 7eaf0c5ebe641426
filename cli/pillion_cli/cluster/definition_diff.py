"""Shows how a tool's definition changed, so that a reader sees all that a model would."""

import difflib
import json
import re
from typing import Any

# Above this, difflib can take minutes, so both versions are shown whole.
MAX_COMPARED_LINES = 2000

# Python calls these printable, yet they leave no mark: Unicode's default-ignorable letters and
# marks (fillers, variation selectors), and blank symbols.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
_GREEK_OR_CYRILLIC = re.compile("[\u0370-\u052f]")
_LATIN = re.compile("[A-Za-z]")


def lines(old: dict[str, Any] | None, new: dict[str, Any]) -> list[str]:
    """The whole of both versions, each line after `-`, `+` or a space."""
    before, after = _text(old) if old else [], _text(new)
    if max(len(before), len(after)) > MAX_COMPARED_LINES:
        return [f"- {line}" for line in before] + [f"+ {line}" for line in after]
    shown = []
    for action, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if action == "equal":
            shown += [f"  {line}" for line in before[i:j]]
        else:
            shown += [f"- {line}" for line in before[i:j]] + [f"+ {line}" for line in after[k:m]]
    return shown


def _text(definition: dict[str, Any]) -> list[str]:
    text = json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False)
    shown = []
    for line in text.split("\n"):
        # A description often has many lines, and is easier to compare line by line.
        broken = re.sub(r"\\.", lambda m: "\\n\n" if m[0] == "\\n" else m[0], line).split("\n")
        indent = " " * (len(line) - len(line.lstrip(" ")) + 2)
        shown += [_reveal(broken[0]), *(indent + _reveal(part) for part in broken[1:])]
    return shown


def _reveal(line: str) -> str:
    line = re.sub(r"\w+", _reveal_lookalikes, line)
    return "".join(c if c.isprintable() and not _BLANK.match(c) else _escape(c) for c in line)


def _reveal_lookalikes(word: re.Match[str]) -> str:
    if not _LATIN.search(word[0]):
        return word[0]
    return _GREEK_OR_CYRILLIC.sub(lambda letter: _escape(letter[0]), word[0])


def _escape(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
