"""Turns `rules` and `approval` into config. One that cannot be enforced withholds its tools."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from pillion_core import broker_api, config
from pillion_core.expressions import checks
from pillion_kube.resources.parts.duration import seconds
from pillion_kube.resources.parts.rules import CallPolicy

INVALID_RULE = "InvalidRule"


@dataclass
class Enforced:
    """Rules and gates for a sidecar, and the tools that are withheld in place of broken ones."""

    rules: list[config.Rule] = field(default_factory=list)
    gates: list[config.Gate] = field(default_factory=list)
    # By pattern, why its tools are withheld.
    withheld: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def withhold(self, patterns: Iterable[str], problem: str) -> None:
        self.problems.append(problem)
        self.withheld |= dict.fromkeys(patterns, problem)

    def added_to(self, policy: config.ToolPolicy) -> config.ToolPolicy:
        return replace(
            policy,
            deny=tuple(dict.fromkeys((*policy.deny, *self.withheld))),
            reasons=policy.reasons | self.withheld,
            rules=(*policy.rules, *self.rules),
            gates=tuple(dict.fromkeys((*policy.gates, *self.gates))),
        )


def of(policy: CallPolicy) -> Enforced:
    result = Enforced()
    for index, rule in enumerate(policy.rules):
        tools, require = trimmed(rule.tools), rule.require.strip()
        if problem := checks.condition(require):
            result.withhold(tools, _not_compiled(f"rules[{index}].require", problem))
        else:
            result.rules.append(config.Rule(require, tools, rule.message.strip()))
    for index, gate in enumerate(policy.approval):
        tools, when = trimmed(gate.tools), gate.when and gate.when.strip()
        if when is not None and (problem := checks.condition(when)):
            result.withhold(tools, _not_compiled(f"approval[{index}].when", problem))
        elif problem := timeout_problem(gate.timeout):
            result.withhold(tools, f"spec.pillion.tools.approval[{index}].timeout: {problem}")
        else:
            result.gates.append(config.Gate(tools, when, timeout=timeout(gate.timeout)))
    return result


def timeout(written: str | None) -> float:
    return seconds(written) if written else config.Gate().timeout


def timeout_problem(written: str | None) -> str | None:
    most = broker_api.MAX_TIMEOUT_SECONDS
    return None if 0 < timeout(written) <= most else f"must be above 0s and at most {most // 3600}h"


def trimmed(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(word.strip() for word in words)


def _not_compiled(place: str, problem: str) -> str:
    return f"spec.pillion.tools.{place} does not compile: {problem}"
