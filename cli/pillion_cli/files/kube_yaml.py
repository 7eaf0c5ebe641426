"""YAML and JSON as kubectl reads them, within limits, and YAML that kubectl reads back unchanged.

Values are plain JSON values: a date stays text and every key is text. Documents are built from the
parser's events, so that depth and aliases are counted before they cost anything. Files hold
Secrets, so no message quotes a value.
"""

import contextlib
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from pillion_core.errors import PillionError
from pillion_core.text import visible

MAX_DEPTH = 100
# How much a file's aliases may add to it, counting one for a node and one for a character.
MAX_ALIASED = 1_000_000

_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 64
_SPACE = re.compile(r"\s*")
_HINTS = {
    "\t": "replace the tab there with spaces",
    "\N{NO-BREAK SPACE}": "replace the no-break space there with a space",
    "\N{BYTE ORDER MARK}": "remove the byte order mark there, which a joined file brought",
    "```": "remove the ``` lines, which came with a copy from Markdown",
}
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class DocumentError(PillionError):
    """The text is not usable YAML or JSON."""


def loads(data: bytes) -> list[Any]:
    """Every document in a file. An empty one is None."""
    # What is not JSON may still be YAML's flow style, whose parser also reports any fault.
    with contextlib.suppress(ValueError):
        if (text := _json_text(data)).lstrip().startswith("{"):
            return list(_json_documents(text))
    try:
        return list(_Builder(data).documents())
    except yaml.MarkedYAMLError as error:
        raise DocumentError(_syntax_problem(_json_text(data, "replace"), error)) from None
    except yaml.reader.ReaderError as error:
        raise DocumentError(
            f"byte {error.position + 1}: {error.reason}; "
            "save it as UTF-8, or as UTF-16 with a byte order mark"
        ) from None


def _json_text(data: bytes, errors: str = "strict") -> str:
    """The text that `json.loads` would read from these bytes."""
    return data.decode(json.detect_encoding(data), errors)


def dumps(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=4096)


def _syntax_problem(text: str, error: yaml.MarkedYAMLError) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    # The parser often reports the line after the cause, and some causes are invisible characters.
    nearby = "".join(text.splitlines()[max(number - 1, 0) : number + 1])
    hints = [f"; {fix}" for sign, fix in _HINTS.items() if sign in nearby]
    return f"line {number + 1}: {error.problem} {error.context or ''}".strip() + "".join(hints)


def _plain(text: str) -> Any:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > _LONGEST_NUMBER or text.startswith("_"):
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if _OLD_OCTAL.fullmatch(digits) else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def _json_documents(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=str, parse_float=_plain)
    rest = text.strip()
    position = 0
    while position < len(rest):
        try:
            document, position = decoder.raw_decode(rest, position)
            # Half of a surrogate pair could be neither printed nor sent to a cluster.
            json.dumps(document, ensure_ascii=False).encode()
        except RecursionError:
            raise DocumentError(_TOO_DEEP) from None
        _check_depth(document, 0)
        yield document
        position = space.end() if (space := _SPACE.match(rest, position)) else position


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise DocumentError(_repeated(key))
        mapping[key] = value
    return mapping


def _repeated(key: str) -> str:
    return f'the key "{visible(key, limit=80)}" appears twice in one mapping; keep one'


def _check_depth(value: Any, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise DocumentError(_TOO_DEEP)
        for child in value.values() if isinstance(value, dict) else value:
            _check_depth(child, depth + 1)


def _unshared(document: Any) -> Any:
    """A deep copy, so that patching one container leaves others with its anchor unchanged."""
    _check_depth(document, 0)
    return json.loads(json.dumps(document))


def _fault(event: Any, problem: str) -> DocumentError:
    return DocumentError(f"line {event.start_mark.line + 1}: {problem}")


class _Builder:
    """Builds plain values from the parser's events, counting depth and aliases as it goes."""

    def __init__(self, data: bytes) -> None:
        self._events: Iterator[Any] = yaml.parse(data, Loader=yaml.CBaseLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self._aliased = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                document = self._node(next(self._events), 0)
                yield _unshared(document) if self._anchors else document

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        start = self._size
        self._size += 1
        if event.tag and not event.tag.startswith(_TAG):
            raise _fault(event, 'a value starts with "!", which makes it a tag; put it in quotes')
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise _fault(event, _TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - start
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _scalar(self, event: Any) -> Any:
        self._size += len(event.value)
        if event.tag == f"{_TAG}binary":
            raise _fault(event, "!!binary is not supported; write the value as text")
        is_text = event.tag == f"{_TAG}str" if event.tag else event.style
        return event.value if is_text else _plain(event.value)

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _fault(
                event, 'an alias has no anchor; put a value that starts with "*" in quotes'
            )
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise _fault(event, f"aliases add more than {MAX_ALIASED:,} characters to the file")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._children():
            key, value = self._node(event, depth), self._node(next(self._events), depth)
            if isinstance(key, dict | list):
                raise _fault(event, "a key is not text; is this a template with {{ }} left in it?")
            if key == "<<" and not getattr(event, "style", None):
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _fault(event, '"<<" takes a mapping or a list of mappings')
                    merged.update(source)
                continue
            name = key if isinstance(key, str) else json.dumps(key)
            if name in own:
                raise _fault(event, _repeated(name))
            own[name] = value
        return merged | own


class _Dumper(yaml.CSafeDumper):
    """Writes no aliases, and quotes text that kubectl would read as another type."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    style = "|" if "\n" in text else None if isinstance(_plain(text), str) else '"'
    return dumper.represent_scalar(f"{_TAG}str", text, style)


_Dumper.add_representer(str, _represent_text)
