"""Adds a call's fixed arguments, holds it to its rules, and decides whether it needs approval."""

import asyncio

from msgspec import Raw

from pillion_core.config import Rule
from pillion_core.expressions.errors import OverLimit
from pillion_core.mcp.wire import Fields
from pillion_core.text import visible
from pillion_runtime.proxy.calls import expressions
from pillion_runtime.proxy.calls.errors import Refused
from pillion_runtime.proxy.calls.routed import Handler, RoutedCall
from pillion_runtime.proxy.policy import gates
from pillion_runtime.proxy.policy.arguments import Arguments, Unfit
from pillion_runtime.proxy.policy.conditions import Answer, Condition, Doubt, Match
from pillion_runtime.proxy.policy.terms import Terms


async def stage(rest: Handler, call: RoutedCall) -> Fields:
    terms = call.terms
    try:
        arguments = terms.checks.reader.read(call.original.arguments)
    except Unfit as error:
        raise Refused(f"the call was not sent: {error}") from None
    arguments.user = call.original.user
    for rule, condition in terms.checks.rules:
        if (answer := condition.instant_answer(arguments)) is None:
            answer = await _slow_answer(condition, arguments)
        if answer is not True:
            raise _refusal(rule, answer, terms)
    if terms.gates:
        call.hold = await _hold(terms, arguments)
    if terms.fixed:
        call.params["arguments"] = Raw(arguments.data)
    if terms.secret:
        secrets = [terms.fixed[name] for name in terms.secret]
        # The host's redactor keeps only the latest few values, and each Query may bring its own.
        for redactor in call.account.origin().redactors:
            redactor.learn(f"{terms.server} {call.tool_name}", secrets)
    # Decoded arguments can be many times their size, and the call may wait for long.
    del arguments
    return await rest(call)


async def _hold(terms: Terms, arguments: Arguments) -> gates.Hold | None:
    closed = [
        gate for gate, when, matches in terms.checks.gates if await _holds(when, matches, arguments)
    ]
    return gates.strictest(closed, arguments.masked(terms.secret))


async def _holds(when: Condition | None, matches: list[Match], arguments: Arguments) -> bool:
    """Only false waives an approval, and an error is not false."""
    if when and await _answer(when, arguments) is False:
        return False
    for match in matches:
        if await _answer(match, arguments) is not False:
            return True
    return not matches


async def _answer(condition: Condition, arguments: Arguments) -> Answer:
    answer = condition.instant_answer(arguments)
    return await _slow_answer(condition, arguments) if answer is None else answer


async def _slow_answer(condition: Condition, arguments: Arguments) -> Answer:
    # A tool can have many rules, and other calls get their turn between any two.
    await asyncio.sleep(0)
    variables = condition.variables(arguments)
    answer = condition.quick_answer(variables)
    return await expressions.answer(condition.expression, variables) if answer is None else answer


def _refusal(rule: Rule, answer: Answer, terms: Terms) -> Refused:
    message = rule.message or f"It requires {visible(rule.require, limit=500, keep=chr(10))}"
    refusal = f"a rule refused the call, so it was not sent. {message}"
    if isinstance(answer, bool):
        return Refused(refusal)
    # The library's own messages can quote a value.
    is_safe = not terms.secret or isinstance(answer, Doubt | OverLimit)
    cause = f": {visible(str(answer), limit=200)}" if is_safe else ""
    error = Refused(f"{refusal} (The rule could not be checked{cause}.)")
    error.for_log = f"{refusal} (The rule could not be checked.)"
    return error
