"""Adds a call's fixed arguments, holds it to its rules, and decides whether it needs approval."""

import json
from typing import Any

from msgspec import Raw

from pillion_core.config import Gate, Rule
from pillion_core.expressions import outline
from pillion_core.expressions.errors import ExpressionError, OverLimit
from pillion_core.mcp.wire import Fields
from pillion_core.text import visible
from pillion_runtime.proxy.calls import expressions
from pillion_runtime.proxy.calls.errors import Refused
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy import gates
from pillion_runtime.proxy.policy.arguments import Arguments, Unfit, quoted
from pillion_runtime.proxy.policy.terms import Terms

_NOT_SENT = "the call was not sent"


class _Doubt(ExpressionError):
    """The expression reads an argument that it could be misled by. It quotes no value."""


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    # A separate function, so that the decoded arguments are freed before the call waits.
    await _check(call, call.terms)
    return await rest(call)


async def _check(call: RoutedCall, terms: Terms) -> None:
    try:
        arguments = terms.reader.read(call.original.arguments)
    except Unfit as error:
        raise Refused(f"{_NOT_SENT}: {error}") from None
    for rule in terms.rules:
        if (answer := await _answer(rule.require, terms, arguments)) is not True:
            raise Refused(_refusal(rule, answer, terms))
    if terms.gates:
        closed = [gate for gate in terms.gates if await _holds(gate, terms, arguments)]
        call.hold = gates.strictest(closed, arguments.masked(terms.secret))
    if terms.fixed:
        call.params["arguments"] = Raw(arguments.data)
    if terms.secret:
        secrets = [terms.fixed[name] for name in terms.secret]
        call.account.origin().redactors[0].learn(f"{terms.server} {call.tool_name}", secrets)


async def _holds(gate: Gate, terms: Terms, arguments: Arguments) -> bool:
    """Only false waives an approval, and an error is not false."""
    if gate.when is not None and await _answer(gate.when, terms, arguments) is False:
        return False
    for match in gate.matches:
        if match.argument in arguments.doubts:
            return True
        if match.argument in arguments.values:
            text = {"text": _text(arguments.values[match.argument])}
            alone = Arguments(b"", text, {})
            if await _answer(outline.matching(match.pattern), terms, alone) is not False:
                return True
    return not gate.matches


async def _answer(expression: str, terms: Terms, arguments: Arguments) -> bool | ExpressionError:
    shape, values = outline.of(expression), arguments.values
    for name, doubt in arguments.doubts.items():
        if shape.reads_any_argument or name in shape.arguments:
            return _Doubt(f"{quoted(name)} {doubt}")
    if not shape.reads_any_argument:
        # A rule on a branch's name must not be slow because a large file comes with it.
        values = {name: values[name] for name in shape.arguments if name in values}
    variables: dict[str, object] = {"args": values}
    if not shape.reads_only_arguments:
        variables |= _context(terms)
    answer = expressions.quick_condition(expression, variables)
    return await expressions.slow_condition(expression, variables) if answer is None else answer


def _context(terms: Terms) -> dict[str, object]:
    assert terms.tool
    tool = {"name": terms.tool.name, "server": terms.server, "annotations": terms.tool.annotations}
    return {"tool": tool, "agent": terms.agent, "user": None}


def _text(value: Any) -> str:
    """What a pattern is searched for in. However a number is written, it has one text."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def _refusal(rule: Rule, answer: bool | ExpressionError, terms: Terms) -> str:
    message = rule.message or f"It requires {visible(rule.require, limit=500, keep=chr(10))}"
    refusal = f"a rule refused the call, so it was not sent. {message}"
    if isinstance(answer, bool):
        return refusal
    # The library's own messages can quote a value.
    is_safe = not terms.secret or isinstance(answer, _Doubt | OverLimit)
    cause = f": {visible(str(answer), limit=200)}" if is_safe else ""
    return f"{refusal} (The rule could not be checked{cause}.)"
