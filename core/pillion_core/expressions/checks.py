"""Says what is wrong with an expression before any call uses it.

Compiling is done in the sandbox, since a short expression can make a compiler work for hours.
"""

from functools import lru_cache

from pillion_core.expressions import outline, sandbox
from pillion_core.expressions.errors import ExpressionError, NotStarted
from pillion_core.text import visible

COMPILE_SECONDS = 0.5

_TOOL_FIELDS = ("name", "server", "annotations")


def condition(expression: str) -> str | None:
    for variable, field in sorted(outline.of(expression).selections):
        if variable == "tool" and field not in _TOOL_FIELDS:
            return f"tool has no field {visible(field)} (it has: {', '.join(_TOOL_FIELDS)})"
        if variable == "agent":
            return 'agent is a name and has no fields; write agent == "NAME"'
    return _problem("cel", expression)


def pattern(text: str) -> str | None:
    return _problem("cel", outline.matching(text))


def jq_filter(expression: str) -> str | None:
    return _problem("jq_filter", expression)


def _problem(language: sandbox.Language, expression: str) -> str | None:
    try:
        return _lasting_problem(language, expression)
    except NotStarted as error:
        return str(error)


# Every render of a namespace asks again about each of its expressions.
@lru_cache(maxsize=8192)
def _lasting_problem(language: sandbox.Language, expression: str) -> str | None:
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in expression):
        return "it has a NUL character or half of a surrogate pair"
    try:
        sandbox.run(sandbox.Job(language, "check", (expression,), COMPILE_SECONDS))
    except NotStarted:
        raise
    except ExpressionError as error:
        return visible(str(error), limit=300)
    return None
