"""Compiles and evaluates CEL, in this process and with no limit but the library's on loops."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache

from cel_expr_python import cel

from pillion_core.expressions import outline
from pillion_core.expressions.errors import ExpressionError

_BOOL, _ERROR = cel.Type.BOOL, cel.Type.ERROR
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$| \(in container ''\)|\n \|.*")
_PLACE = re.compile(r"ERROR: <input>:(-?\d+):(-?\d+): ")


@cache
def _environment(with_strings: bool) -> cel.Env:
    extensions = []
    if with_strings:
        # The extension takes megabytes, so only an expression that calls it loads it.
        from cel_expr_python.ext import ext_strings

        extensions.append(ext_strings.ExtStrings())
    fields = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    variables = {"args": fields, "tool": fields, "agent": cel.Type.DYN, "user": cel.Type.DYN}
    return cel.NewEnv(variables=variables, extensions=extensions)


@lru_cache(maxsize=1024)
def _program(expression: str) -> cel.Expression:
    try:
        program = _environment(outline.of(expression).needs_strings).compile(expression)
    except RuntimeError as error:
        raise ExpressionError(_plain(str(error))) from None
    if (kind := program.return_type()) not in (_BOOL, cel.Type.DYN):
        raise ExpressionError(f"it must give true or false, not {kind.name().lower()}")
    return program


def check(expression: str) -> None:
    """Raises for what is wrong with the expression whatever its data."""
    _program(expression)
    # The library compiles a regular expression only when it comes to use it.
    for literal in outline.of(expression).patterns:
        evaluate(f'"".matches({literal})', {})


def evaluate(expression: str, variables: Mapping[str, object]) -> bool:
    """The library cuts a string at a NUL character, so the variables must have none."""
    try:
        value = _program(expression).eval(data=variables)
    except RuntimeError as error:
        raise ExpressionError(_plain(str(error))) from None
    # An error is a value here, and Python would take it for true.
    if (kind := value.type()) == _BOOL:
        return value.value() is True
    raise ExpressionError(
        _plain(value.value()) if kind == _ERROR else "it gave neither true nor false"
    )


def _plain(message: str) -> str:
    if "Iteration budget exceeded" in message:
        return "its loops took more than 10000 turns, which is over the cost limit"
    first = _STATUS.sub("", message).partition("\n")[0]
    return _PLACE.sub(r"line \1, column \2: ", first)
