"""Compiles and evaluates CEL, in this process and with no limit but the library's on loops."""

import contextlib
import itertools
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache

from cel_expr_python import cel

from pillion_core.expressions import outline
from pillion_core.expressions.errors import ExpressionError

_VARIABLES = frozenset({"args", "tool", "agent", "user"})
_USES_OF_AN_ARENA = 16
_PROTOBUF = "google.protobuf"
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$| \(in container ''\)|\n \|.*")
_PLACE = re.compile(r"ERROR: <input>:(-?\d+):(-?\d+): ")


@cache
def _environment(names: frozenset[str], with_strings: bool) -> cel.Env:
    """With those variables alone, since each evaluation pays for all that are declared."""
    extensions = []
    if with_strings:
        # The extension takes megabytes, so only an expression that calls it loads it.
        from cel_expr_python.ext import ext_strings

        extensions.append(ext_strings.ExtStrings())
    fields = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    variables = {name: fields if name in ("args", "tool") else cel.Type.DYN for name in names}
    with _without_protobuf():
        return cel.NewEnv(variables=variables, extensions=extensions)


@contextlib.contextmanager
def _without_protobuf() -> Iterator[None]:
    """The library imports protobuf if it can. That takes 2 MiB, and JSON data has no use for it."""
    is_hidden = sys.modules.setdefault(_PROTOBUF, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_hidden:
            del sys.modules[_PROTOBUF]


@lru_cache(maxsize=1024)
def program(expression: str) -> cel.Expression:
    shape = outline.of(expression)
    try:
        compiled = _environment(shape.words & _VARIABLES, shape.needs_strings).compile(expression)
    except (RuntimeError, UnicodeDecodeError) as error:
        raise _failure(error) from None
    if (kind := compiled.return_type()) not in (cel.Type.BOOL, cel.Type.DYN):
        raise ExpressionError(f"it must give true or false, not {kind.name().lower()}")
    return compiled


# Making an arena is a quarter of a small evaluation. It frees nothing, so it is soon replaced.
_arenas = itertools.chain.from_iterable(
    itertools.repeat(cel.Arena(), _USES_OF_AN_ARENA) for _ in itertools.count()
)


def check(expression: str) -> None:
    """Raises for what is wrong with the expression whatever its data."""
    program(expression)
    # The library compiles a regular expression only when it comes to use it.
    for literal in outline.of(expression).patterns:
        evaluate(f'"".matches({literal})', {})


def evaluate(expression: str, variables: Mapping[str, object]) -> bool:
    return run(program(expression), variables, False)


def run(compiled: cel.Expression, variables: Mapping[str, object], is_small: bool) -> bool:
    """The library cuts a string at a NUL character, so the variables must have none."""
    try:
        value = compiled.eval(None, variables, None, next(_arenas) if is_small else None)
        answer = value.value()
    except (RuntimeError, UnicodeDecodeError) as error:
        raise _failure(error) from None
    # An error is a value here, whose text Python would take for true.
    if answer is True or answer is False:
        return answer is True
    is_error = value.type() == cel.Type.ERROR
    raise ExpressionError(_plain(answer) if is_error else "it gave neither true nor false")


def _failure(error: RuntimeError | UnicodeDecodeError) -> ExpressionError:
    # The library may cut its message inside a character, and then fails to decode it.
    if isinstance(error, UnicodeDecodeError):
        return ExpressionError(_plain(error.object.decode(errors="replace")))
    return ExpressionError(_plain(str(error)))


def _plain(message: str) -> str:
    if "Iteration budget exceeded" in message:
        return "its loops took more than 10000 turns, which is over the cost limit"
    first = _STATUS.sub("", message).partition("\n")[0].rstrip(".")
    return _PLACE.sub(r"line \1, column \2: ", first)
