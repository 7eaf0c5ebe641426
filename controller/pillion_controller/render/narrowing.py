"""Turns one of an Agent's entries into what a sidecar enforces of it."""

from pydantic import ValidationError

from pillion_controller.render import gates, values
from pillion_core import config
from pillion_core.expressions import checks
from pillion_core.text import visible
from pillion_kube.resources.agent import AgentTool
from pillion_kube.resources.base import explain
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.narrowing import MAX_VALUE_LENGTH, Narrowing, Parameter
from pillion_kube.resources.parts.approval import is_gate


class NeedsQuery(Unresolved):
    """The entry is valid in Ark, and takes a value from a Query."""


def restricts(wanted: AgentTool) -> bool:
    is_gated = wanted.approval is not None and is_gate(wanted.approval.to_json())
    return is_gated or bool(wanted.functions) or wanted.partial is not None


def entry(
    tool: config.ToolRef, wanted: AgentTool, namespace: str, lookup: Lookup
) -> config.ToolRef:
    """Raises Unresolved if any part of the entry cannot be enforced."""
    try:
        written = Narrowing.model_validate(
            {"partial": wanted.partial, "functions": wanted.functions}, by_name=False
        )
    except ValidationError as error:
        raise Unresolved(explain(error)) from None
    filters = tuple(function.value.strip() for function in written.functions)
    for index, expression in enumerate(filters):
        if problem := checks.jq_filter(expression):
            raise Unresolved(f"functions[{index}].value does not compile: {problem}")
    fixed: dict[str, str] = {}
    secret = []
    for parameter in written.partial.parameters if written.partial else ():
        name = parameter.name.strip()
        try:
            if name.casefold() in map(str.casefold, fixed):
                raise Unresolved("it is set twice")
            fixed[name] = _value(parameter, namespace, lookup)
        except Unresolved as error:
            raise type(error)(f'partial parameter "{visible(name)}": {error}') from None
        if parameter.value_from and parameter.value_from.secret_key_ref:
            secret.append(name)
    return config.ToolRef(
        tool.server,
        tool.tool,
        description=wanted.description or None,
        alias=wanted.name.strip() if written.partial else None,
        fixed=fixed,
        secret=tuple(secret),
        filters=filters,
        gate=gates.of(wanted.approval.to_json() if wanted.approval else None),
    )


def _value(parameter: Parameter, namespace: str, lookup: Lookup) -> str:
    source, value = parameter.value_from, parameter.value or ""
    if "{{" in value or (source and source.query_parameter_ref is not None):
        raise NeedsQuery("Pillion has no Query to fill it from; write the value itself")
    if source:
        value = values.read(source, namespace, lookup, may_be_optional=False) or ""
    if len(value) > MAX_VALUE_LENGTH:
        raise Unresolved(f"its value is longer than {MAX_VALUE_LENGTH} characters")
    return value
