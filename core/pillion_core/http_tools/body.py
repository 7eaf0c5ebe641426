"""An http Tool's body: a template whose values are escaped for the body's format.

`.input.NAME` is an argument, and `.NAME` is one of the Tool's own parameters.
"""

import html
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote_plus

from pillion_core import templates
from pillion_core.templates import Template, TemplateError, Value

INPUT = "input"
JSON = "application/json"

_ACTION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_QUOTE_OR_ESCAPE = re.compile(r'\\.?|"', re.DOTALL)
# By a word in the media type. Any other format is plain text, which has nothing to break out of.
_ESCAPES: dict[str, Callable[[str], str]] = {
    "urlencoded": quote_plus,
    "xml": html.escape,
    "html": html.escape,
}


class Body:
    """Owns a parsed template and its media type. Raises TemplateError."""

    def __init__(self, text: str, content_type: str | None) -> None:
        self._template = Template(text)
        looks_like_json = _ACTION.sub("", text).lstrip("\ufeff \t\r\n").startswith(("{", "["))
        # The Tool's own, or else what the text shows. None sends no such header.
        self.content_type = content_type or (JSON if looks_like_json else None)
        self._media_type = (self.content_type or "").partition(";")[0].strip().lower()
        if self._media_type.startswith("multipart/") and INPUT in self._template.names:
            raise TemplateError("an argument cannot be escaped for a multipart body")

    @property
    def parameters(self) -> set[str]:
        return self._template.names - {INPUT}

    def arguments(self) -> dict[str, bool]:
        """Each argument that it reads, and whether it is needed even though no `if` tests it."""
        printed, tested = (
            {path[1] for path in paths if path[0] == INPUT and len(path) > 1}
            for paths in (self._template.printed, self._template.tested)
        )
        return {name: name not in tested for name in sorted(printed | tested)}

    def check(self, parameters: Mapping[str, str]) -> None:
        """Fills it in with made-up arguments, to find what would fail in every such call."""
        given: dict[str, Any] = {}
        paths = sorted(self._template.printed | self._template.tested, key=len, reverse=True)
        for number, path in enumerate(paths, 1):
            level = given
            for name in path[:-1]:
                level = level.setdefault(name, {})
            level.setdefault(path[-1], number)
        self.fill(given[INPUT] if isinstance(given.get(INPUT), dict) else {}, parameters)

    def fill(self, arguments: Mapping[str, object], parameters: Mapping[str, str]) -> bytes:
        pieces = self._template.pieces({**parameters, INPUT: arguments})
        if "json" not in self._media_type:
            escape = next((f for word, f in _ESCAPES.items() if word in self._media_type), str)
            parts = (each if isinstance(each, str) else escape(each.text) for each in pieces)
            return templates.joined(parts).encode()
        text = templates.joined(_in_json(pieces)).removeprefix("\ufeff")
        # In these formats, each line is a document.
        is_lines = self._media_type.endswith(("ndjson", "jsonl"))
        for document in filter(str.strip, text.split("\n")) if is_lines else [text]:
            _check_json(document)
        return text.encode()


def _in_json(pieces: Iterable[str | Value]) -> Iterator[str]:
    is_in_string = is_escaped = False
    for piece in pieces:
        if isinstance(piece, str):
            # The text before an `if` may have ended with a backslash.
            marks = _QUOTE_OR_ESCAPE.findall(piece, int(is_escaped))
            is_in_string ^= marks.count('"') % 2 == 1
            is_escaped = marks[-1:] == ["\\"]
            yield piece
        elif is_escaped:
            raise TemplateError(f"{templates.written(piece.path)} follows a backslash")
        elif is_in_string:
            yield json.dumps(piece.text, ensure_ascii=False)[1:-1]
        elif piece.path[0] != INPUT and _is_json(piece.text):
            # A parameter is always text, so this is how it gives a number or a list.
            yield piece.text
        else:
            yield json.dumps(piece.value, ensure_ascii=False)


def _is_json(text: str) -> bool:
    try:
        _check_json(text)
    except TemplateError:
        return False
    return True


def _check_json(text: str) -> None:
    try:
        json.loads(
            text,
            object_pairs_hook=_check_keys,
            parse_int=str,
            parse_float=str,
            parse_constant=_refuse_constant,
        )
    except json.JSONDecodeError as error:
        raise TemplateError(f"line {error.lineno}: filled in, the body is not JSON") from None
    except RecursionError:
        raise TemplateError("filled in, the body is nested too deeply") from None


def _refuse_constant(word: str) -> None:
    """Python reads NaN and Infinity as numbers, but JSON has no such words."""
    raise TemplateError(f"filled in, the body is not JSON, which has no {word}")


def _check_keys(pairs: list[tuple[str, object]]) -> None:
    """An argument that names a key could otherwise replace one of the Tool's own values."""
    if len(dict(pairs)) != len(pairs):
        raise TemplateError("filled in, the body has a key twice")
