"""An http Tool's URL, where `{name}` stands for an argument.

An argument may fill part of a path segment, or part of a query parameter's value. It is
percent-encoded there, so the request's host, segments and parameter names are the Tool's own.
"""

import re
from collections.abc import Container, Mapping
from urllib.parse import quote, unquote

from pillion_core.server_list import is_http_url
from pillion_core.templates import MissingValue, TemplateError, Value
from pillion_core.text import visible

MAX_LENGTH = 8192

_PLACE = re.compile(r"\{([^\W\d][\w.-]*)\}")
_PARTS = re.compile(r"(https?://[^/?#]*)([^#]*)", re.IGNORECASE)
# What the Tool's own text keeps. The rest of it is encoded, such as a space or an accent.
_KEPT = "%!$&'()*+,;=:@/?[]"
# Some servers decode a path before they resolve it, and some drop what follows a semicolon.
_DOTS = re.compile(r"(?:\A|[/\\])\s*\.\.?\s*(?:\Z|[/\\;\0])")


def split(url: str) -> tuple[str, str]:
    """The origin, and the template that follows it. Raises TemplateError."""
    parts = _PARTS.match(url.strip())
    if parts and "{" in parts[1]:
        raise TemplateError(
            "an argument may not choose the host, since the Tool's headers are sent there; "
            "write one Tool for each host"
        )
    if not (parts and is_http_url(parts[1])):
        raise TemplateError("it must be a full URL such as https://api.example.com/items/{id}")
    if "{{" in parts[2]:
        raise TemplateError("it is no Go template; write an argument as {name}")
    for pair in parts[2].partition("?")[2].split("&"):
        if place := _PLACE.search(pair.partition("=")[0]):
            raise TemplateError(
                f"{visible(place[0], limit=80)} would name a query parameter, and an argument may "
                "give only its value; write it as key={name}"
            )
    return parts[1], parts[2] if parts[2].startswith("/") else f"/{parts[2]}"


def arguments(template: str) -> list[str]:
    return list(dict.fromkeys(_PLACE.findall(template)))


def fill(template: str, given: Mapping[str, object], optional: Container[str] = ()) -> str:
    """The path and the query. A parameter that is one absent `optional` argument is left out."""
    path, _, query = template.partition("?")
    filled = "/".join(_segment(segment, given) for segment in path.split("/"))
    pairs = [
        _filled(pair, given)
        for pair in filter(None, query.split("&"))
        if not (
            (place := _PLACE.fullmatch(pair.partition("=")[2]))
            and place[1] in optional
            and given.get(place[1]) is None
        )
    ]
    filled += f"?{'&'.join(pairs)}" if pairs else ""
    if len(filled) > MAX_LENGTH:
        raise _too_long()
    return filled


def _segment(template: str, given: Mapping[str, object]) -> str:
    filled, place = _filled(template, given), _PLACE.search(template)
    if place and (not filled or _DOTS.search(unquote(unquote(filled)))):
        raise TemplateError(
            f'the argument "{place[1]}" is part of a path, so it cannot be empty, '
            'or have "." or ".." as a segment'
        )
    return filled


def _filled(template: str, given: Mapping[str, object]) -> str:
    # Splitting on a pattern with one group gives the text and the names in turn.
    pieces = _PLACE.split(template)
    for index, piece in enumerate(pieces):
        pieces[index] = _encoded(piece, given) if index % 2 else quote(piece, safe=_KEPT)
    return "".join(pieces)


def _encoded(name: str, given: Mapping[str, object]) -> str:
    if given.get(name) is None:
        raise MissingValue(("input", name))
    text = Value((name,), given[name]).text
    if len(text) > MAX_LENGTH:
        raise _too_long()
    return quote(text, safe="")


def _too_long() -> TemplateError:
    return TemplateError(f"its URL would be longer than {MAX_LENGTH:,} characters")
