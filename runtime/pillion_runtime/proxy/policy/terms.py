"""The terms on which a pod gets a tool: what its server's and its Agent's policy add up to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from pillion_core.config import Gate, Rule, ToolRef
from pillion_core.mcp import wire
from pillion_core.mcp.tool import Tool
from pillion_core.mcp.wire import Fields

if TYPE_CHECKING:
    from pillion_runtime.proxy.policy.conditions import Checks


@dataclass(frozen=True, repr=False)
class Terms:
    """All that binds the calls of one tool under one name. A call is checked against one such."""

    # Rules and fixed values depend on the definition, so another definition makes other terms.
    tool: Tool | None = None
    server: str = ""
    agent: str | None = None
    rules: tuple[Rule, ...] = ()
    gates: tuple[Gate, ...] = ()
    fixed: dict[str, str] = field(default_factory=dict)
    secret: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    description: str | None = None

    @cached_property
    def stages(self) -> tuple[str, ...]:
        """The stages that enforce these terms, outermost first."""
        used = {
            "arguments": self.rules or self.gates or self.fixed,
            "filters": self.filters,
            "approval": self.gates,
        }
        return tuple(name for name, is_used in used.items() if is_used)

    @cached_property
    def checks(self) -> "Checks":
        """Made for the first call, so that a pod with no rule loads none of it."""
        from pillion_runtime.proxy.policy.conditions import Checks

        assert self.tool
        return Checks(self.tool, self.server, self.agent, self.rules, self.gates, self.fixed)

    def shown(self, definition: Fields) -> Fields:
        """The tool's definition as the model may see it."""
        if self is PLAIN:
            return definition
        shown = dict(definition)
        if self.description:
            shown["description"] = wire.raw(self.description)
        if self.filters:
            # A filtered result no longer fits it, and clients would reject the result.
            shown.pop("outputSchema", None)
        if self.fixed:
            shown["inputSchema"] = wire.raw(self._without_fixed(definition))
        return shown

    def _without_fixed(self, definition: Fields) -> dict[str, object]:
        schema = wire.read(definition, "inputSchema", Fields) or {}
        hidden: dict[str, object] = dict(schema)
        if properties := wire.read(schema, "properties", Fields):
            hidden["properties"] = {k: v for k, v in properties.items() if k not in self.fixed}
        if required := wire.read(schema, "required", list[str]):
            hidden["required"] = [name for name in required if name not in self.fixed]
        return hidden


PLAIN = Terms()


def of(
    tool: Tool,
    server: str,
    agent: str | None,
    rules: list[Rule],
    gates: list[Gate],
    entries: list[ToolRef],
) -> Terms:
    """Entries that share a name add up, so that one cannot lift the restriction of another."""
    found = Terms(
        tool,
        server,
        agent,
        tuple(rules),
        (*gates, *(entry.gate for entry in entries if entry.gate)),
        {name: value for entry in entries for name, value in entry.fixed.items()},
        tuple(name for entry in entries for name in entry.secret),
        tuple(
            each
            for filters in dict.fromkeys(entry.filters for entry in entries)
            for each in filters
        ),
        next((entry.description for entry in entries if entry.description), None),
    )
    return found if found.stages or found.description else PLAIN
