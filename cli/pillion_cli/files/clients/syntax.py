"""The text of clients' files: JSON with comments and trailing commas, TOML, and `.env`.

These files hold credentials, so no message quotes a value.
"""

import json
import re
import tomllib
from decimal import Decimal, DecimalException
from typing import Any

from pillion_core.errors import PillionError
from pillion_core.text import visible

# The end of a string or a comment is optional, so that a missing one costs no second search.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_FILLER = re.compile(rf"{_STRING}|(//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|[^\S \t\n])")
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")
_ASSIGNMENT = re.compile(
    r"""(?:export[ \t]++)?([A-Za-z_][-\w.]*+)[ \t]*+=
    (?:[ \t]*+(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)')[ \t]*+(?:\#[^\n]*+)?
    |(?![ \t]*+["'])([^\n]*+))$""",
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_BLANK = re.compile(r"(?:\s++|#[^\n]*+)*+")
_HINTS = {
    "\N{LEFT DOUBLE QUOTATION MARK}": "replace the curly quotes there with straight ones",
    "\N{RIGHT DOUBLE QUOTATION MARK}": "replace the curly quotes there with straight ones",
    "`": "remove the ``` lines, which came with a copy from Markdown",
    "'": "JSON takes double quotes",
    "#": "a comment starts with //",
    "\\": "write each backslash twice",
    "u": "write each backslash twice",
    ":": "put { and } round the whole file",
}
_TOML_HINTS = {"```": _HINTS["`"], "\N{NO-BREAK SPACE}": "replace each no-break space with a space"}


class SyntaxProblem(PillionError):
    """The text is not what its kind of file holds."""


def decode(data: bytes) -> str:
    """The text, without a byte order mark and with plain line ends."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise SyntaxProblem(
            f"byte {error.start + 1}: {error.reason}; save the file as UTF-8"
        ) from None
    return re.sub(r"\r\n?", "\n", text)


def jsonc(text: str) -> Any:
    """Fractions come as Decimals, so that 3.10 stays 3.10 when it is used as text."""
    plain = _LAST_COMMA.sub(_blanked, _FILLER.sub(_blanked, text))
    if not plain.strip():
        raise SyntaxProblem("the file is empty")
    try:
        return json.loads(plain, object_pairs_hook=_unique, parse_float=Decimal)
    except json.JSONDecodeError as error:
        hint = _HINTS.get(plain[error.pos : error.pos + 1])
        place = f"line {error.lineno}, column {error.colno}"
        problem = f"{place}: {error.msg.removesuffix(' at')}" + (f"; {hint}" if hint else "")
    except (RecursionError, ValueError, DecimalException) as error:
        problem = _too_much(error)
    raise SyntaxProblem(problem)


def toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        hints = (f"; {fix}" for sign, fix in _TOML_HINTS.items() if sign in text)
        problem = visible(str(error), limit=200) + "".join(hints)
    except (RecursionError, ValueError, DecimalException) as error:
        problem = _too_much(error)
    raise SyntaxProblem(problem)


def dotenv(text: str) -> dict[str, str]:
    """The NAME=VALUE lines of a file. A quoted value may span lines, and none is expanded."""
    variables = {}
    position = _past_blanks(text, 0)
    while position < len(text):
        if not (found := _ASSIGNMENT.match(text, position)):
            line = text.count("\n", 0, position) + 1
            raise SyntaxProblem(f"line {line}: expected NAME=VALUE, with any quotes closed")
        name, double_quoted, single_quoted, bare = found.groups()
        if double_quoted is not None:
            variables[name] = re.sub(r'\\([n"\\])', _unescaped, double_quoted)
        else:
            variables[name] = single_quoted or re.split(r"\s#", bare or "")[0].strip()
        position = _past_blanks(text, found.end())
    return variables


def _blanked(found: re.Match[str]) -> str:
    """Spaces in place of a match that is no string, so that errors keep their line and column."""
    return found[0] if found[1] is None else re.sub(r"[^\n]", " ", found[1])


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        # People write comments as the key "//", and repeat it.
        if not key.startswith("//") and mapping.setdefault(key, value) != value:
            raise SyntaxProblem(f'the key "{visible(key, limit=80)}" appears twice; keep one')
    return mapping


def _too_much(error: Exception) -> str:
    return (
        "it is nested too deeply" if isinstance(error, RecursionError) else "a number is too long"
    )


def _past_blanks(text: str, position: int) -> int:
    found = _BLANK.match(text, position)
    return found.end() if found else position


def _unescaped(found: re.Match[str]) -> str:
    return "\n" if found[1] == "n" else found[1]
