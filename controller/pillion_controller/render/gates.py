"""Ark's approval blocks, on Tools and on an Agent's entries, as gates for a sidecar."""

import glob
from collections import defaultdict

from msgspec.structs import replace
from pydantic import ValidationError

from pillion_controller.render import rules, tools
from pillion_core import config
from pillion_core.expressions import checks
from pillion_core.text import visible
from pillion_kube.resources.base import explain
from pillion_kube.resources.kinds import TOOL, Json, Key
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.parts.approval import Approval, is_gate
from pillion_kube.resources.parts.rules import MAX_EXPRESSION_LENGTH
from pillion_kube.resources.tool import ToolStatus


def of(block: Json | None) -> config.Gate | None:
    """None if the block holds no call. Raises Unresolved if its meaning is in doubt."""
    if not is_gate(block):
        return None
    try:
        approval = Approval.model_validate(block, by_name=False)
    except ValidationError as error:
        raise Unresolved(f"approval.{explain(error)}") from None
    for name in approval.model_extra or ():
        raise Unresolved(f"approval.{visible(name, limit=80)}: unknown field")
    if problem := rules.timeout_problem(approval.timeout):
        raise Unresolved(f"approval.timeout: {problem}")
    for index, match in enumerate(approval.argument_matches):
        if problem := _pattern_problem(match.pattern):
            raise Unresolved(f"approval.argumentMatches[{index}].pattern: {problem}")
    return config.Gate(
        matches=tuple(
            config.ArgumentMatch(match.argument.strip(), match.pattern)
            for match in approval.argument_matches
        ),
        timeout=rules.timeout(approval.timeout),
        on_timeout=approval.on_timeout or "reject",
    )


def in_namespace(lookup: Lookup, namespace: str) -> dict[Key, rules.Enforced]:
    """The gates that a namespace's Tools set, by the server as each Tool refers to it.

    Only the block is validated, so that a gate holds even on a Tool that this release cannot read.
    """
    found: dict[Key, rules.Enforced] = defaultdict(rules.Enforced)
    gated = (
        t for t in lookup.all(TOOL, namespace) if tools.is_gated(t) and not tools.is_declared(t)
    )
    for body in sorted(gated, key=lambda body: body["metadata"]["name"]):
        reference = (body["spec"].get("mcp") or {}).get("mcpServerRef") or {}
        server = found[reference.get("namespace") or namespace, reference.get("name", "")]
        pattern = glob.escape(tools.bound_name(body))
        try:
            if gate := of(body["spec"]["approval"]):
                server.gates.append(replace(gate, tools=(pattern,)))
        except Unresolved as error:
            server.withhold([pattern], f"Tool {namespace}/{body['metadata']['name']}: spec.{error}")
    return dict(found)


def status(tool: Json) -> ToolStatus:
    """The state of a Tool against which nothing but its approval block could speak."""
    try:
        of(tool["spec"].get("approval"))
    except Unresolved as error:
        return ToolStatus(state="Withheld", message=f"No pod gets this tool: spec.{error}")
    return tools.READY


def _pattern_problem(pattern: str) -> str | None:
    if len(pattern) > MAX_EXPRESSION_LENGTH:
        return f"it is longer than {MAX_EXPRESSION_LENGTH} characters"
    return checks.pattern(pattern)
