"""Turns one of an Agent's entries into what a sidecar enforces of it."""

from msgspec.structs import replace
from pydantic import ValidationError

from pillion_controller.render import gates, values
from pillion_core import config, templates
from pillion_core.expressions import checks
from pillion_core.parameters import QUERY
from pillion_core.templates import Template, TemplateError
from pillion_core.text import visible
from pillion_kube.resources.agent import AgentTool
from pillion_kube.resources.base import explain
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.narrowing import MAX_VALUE_LENGTH, Narrowing, Parameter
from pillion_kube.resources.parts.approval import is_gate


def needs_query(tool: config.ToolRef) -> bool:
    return bool(tool.query_parameters or tool.query_templates)


def is_gated(wanted: AgentTool) -> bool:
    return wanted.approval is not None and is_gate(wanted.approval.to_json())


def restricts(wanted: AgentTool) -> bool:
    return is_gated(wanted) or bool(wanted.functions) or wanted.partial is not None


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
    narrowed = config.ToolRef(
        tool.server,
        tool.tool,
        description=wanted.description or None,
        alias=wanted.name.strip() if written.partial else None,
        filters=filters,
        gate=gates.of(wanted.approval.to_json() if wanted.approval else None),
    )
    taken = set()
    for parameter in written.partial.parameters if written.partial else ():
        name = parameter.name.strip()
        try:
            if name.casefold() in taken:
                raise Unresolved("it is set twice")
            narrowed = _with(narrowed, name, parameter, namespace, lookup)
        except (Unresolved, TemplateError) as error:
            raise Unresolved(f'partial parameter "{visible(name)}": {error}') from None
        taken.add(name.casefold())
    return narrowed


def _with(
    tool: config.ToolRef, name: str, parameter: Parameter, namespace: str, lookup: Lookup
) -> config.ToolRef:
    """The entry with one more fixed argument."""
    source, value = parameter.value_from, parameter.value or ""
    if source and source.query_parameter_ref is not None:
        asked = {name: values.query_parameter(source)}
        return replace(tool, query_parameters=tool.query_parameters | asked)
    if source:
        value = values.read(source, namespace, lookup, may_be_optional=False) or ""
    if len(value) > MAX_VALUE_LENGTH:
        raise Unresolved(f"its value is longer than {MAX_VALUE_LENGTH} characters")
    if not source and "{{" in value:
        _check_template(Template(value))
        return replace(tool, query_templates=tool.query_templates | {name: value})
    secret = (name,) if source and source.secret_key_ref else ()
    return replace(tool, fixed=tool.fixed | {name: value}, secret=tool.secret + secret)


def _check_template(template: Template) -> None:
    for path in sorted(template.printed | template.tested):
        if len(path) != 2 or path[0] != QUERY:
            raise Unresolved(f"{templates.written(path)} must be written as {{{{.Query.NAME}}}}")
