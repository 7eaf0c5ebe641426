"""A tool's CEL expressions, prepared once so that each call does little more than evaluate them."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from pillion_core.config import ArgumentMatch, Gate, Rule
from pillion_core.expressions import outline
from pillion_core.expressions.errors import ExpressionError
from pillion_core.mcp import wire
from pillion_core.mcp.tool import Tool
from pillion_runtime.proxy.policy.arguments import Arguments, Reader, is_readable, quoted

Answer = bool | ExpressionError


class Doubt(ExpressionError):
    """The expression reads an argument that it could be misled by. It quotes no value."""


class Condition:
    """Owns one expression, and the variables other than `args` that it needs."""

    def __init__(self, expression: str, context: Mapping[str, object]) -> None:
        self.expression = expression
        self._outline = shape = outline.of(expression)
        # None if it can read any argument.
        self._names = None if shape.reads_any_argument else shape.arguments
        self._context = {name: value for name, value in context.items() if name in shape.words}
        self._reads_user = "user" in shape.words
        self._small_bytes = shape.small_bytes() - len(wire.encode(self._context))

    def variables(self, arguments: Arguments) -> dict[str, object]:
        """Only what it reads, so that a rule on a name is not slow for the file that comes too."""
        given, read = arguments.values, {}
        for name in given if self._names is None else self._names:
            if name in given:
                read[name] = given[name]
        if self._reads_user:
            return {"args": read, **self._context, "user": arguments.user and arguments.user.claims}
        return {"args": read, **self._context} if self._context else {"args": read}

    def instant_answer(self, arguments: Arguments) -> Answer | None:
        """None unless the arguments are so small that their cost need not be worked out."""
        if arguments.doubts and (doubt := self._doubt(arguments)):
            return doubt
        size = len(arguments.data)
        if self._reads_user and arguments.user:
            if not is_readable(arguments.user.claims):
                return Doubt("the user's claims have a NUL character or too large a number")
            # A JWT is longer than the claims in it.
            size += len(arguments.user.jwt)
        if size > self._small_bytes:
            return None
        try:
            return self._evaluate(self.variables(arguments), True)
        except ExpressionError as error:
            return error.with_traceback(None)

    def quick_answer(self, variables: Mapping[str, object]) -> Answer | None:
        """None if evaluating it in this process could take long."""
        data = wire.encode(variables)
        if not self._outline.is_quick(len(data), data.count(b",")):
            return None
        try:
            return self._evaluate(variables, False)
        except ExpressionError as error:
            return error.with_traceback(None)

    def _doubt(self, arguments: Arguments) -> Doubt | None:
        for name, doubt in arguments.doubts.items():
            if self._names is None or name in self._names:
                return Doubt(f"{quoted(name)} {doubt}")
        return None

    @cached_property
    def _evaluate(self) -> Callable[[Mapping[str, object], bool], bool]:
        """The library takes megabytes, so it is loaded for the first evaluation."""
        from pillion_core.expressions import cel

        return partial(cel.run, cel.program(self.expression))


class Match(Condition):
    """Whether a regular expression is found in the text of one argument."""

    def __init__(self, match: ArgumentMatch) -> None:
        super().__init__(outline.matching(match.pattern), {})
        self._argument = match.argument
        self._names = frozenset({match.argument})

    def variables(self, arguments: Arguments) -> dict[str, object]:
        return {"args": {"text": _text(arguments.values[self._argument])}}

    def instant_answer(self, arguments: Arguments) -> Answer | None:
        return self._argument in arguments.values and super().instant_answer(arguments)


class Checks:
    """Owns the reader of one tool's arguments, and the conditions of its rules and gates."""

    def __init__(
        self,
        tool: Tool,
        server: str,
        agent: str | None,
        rules: Sequence[Rule],
        gates: Sequence[Gate],
        fixed: Mapping[str, str],
    ) -> None:
        about = {"name": tool.name, "server": server, "annotations": tool.annotations}
        context = {"tool": about, "agent": agent}
        self.reader = Reader(tool, rules, gates, fixed)
        self.rules = [(rule, Condition(rule.require, context)) for rule in rules]
        self.gates = [
            (
                gate,
                Condition(gate.when, context) if gate.when else None,
                [*map(Match, gate.matches)],
            )
            for gate in gates
        ]


def _text(value: Any) -> str:
    """However a number is written, it has one text."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
