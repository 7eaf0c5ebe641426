"""Fills an Agent's parameters into its prompt, as far as that needs no Query."""

from pydantic import ValidationError

from pillion_controller.render import values
from pillion_core import config
from pillion_core.templates import MissingValue, Template, TemplateError
from pillion_core.text import visible
from pillion_kube.resources.agent import AgentSpec
from pillion_kube.resources.base import explain
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.narrowing import Parameters


def of(spec: AgentSpec, namespace: str, lookup: Lookup) -> str | config.PromptTemplate:
    """The prompt, or what a Query will complete. Raises Unresolved."""
    # Ark, too, takes the prompt of an Agent with no parameters as plain text.
    if not (spec.parameters and "{{" in spec.prompt):
        return spec.prompt
    try:
        template = Template(spec.prompt)
        known, asked = _values(spec, template.names, namespace, lookup)
        # With a stand-in for each of a Query's values, this finds a name that nothing gives.
        filled = template.render(known | dict.fromkeys(asked, "?"))
    except MissingValue as error:
        raise Unresolved(f"spec.prompt: {error}; give it one in spec.parameters") from None
    except TemplateError as error:
        raise Unresolved(f"spec.prompt: {error}") from None
    return config.PromptTemplate(spec.prompt, known, asked) if asked else filled


def _values(
    spec: AgentSpec, read: set[str], namespace: str, lookup: Lookup
) -> tuple[dict[str, str], dict[str, str]]:
    """Of the parameters that the prompt reads, the values, and the names that a Query has."""
    try:
        written = Parameters.model_validate({"parameters": spec.parameters}, by_name=False)
    except ValidationError as error:
        raise Unresolved(f"spec.{explain(error)}") from None
    known, asked = {}, {}
    for parameter in written.parameters:
        name, source = parameter.name.strip(), parameter.value_from
        if name not in read:
            continue
        try:
            if name in known or name in asked:
                raise Unresolved("it is set twice")
            if source and source.query_parameter_ref is not None:
                asked[name] = values.query_parameter(source)
                continue
            value = values.read(source, namespace, lookup) if source else parameter.value
        except Unresolved as error:
            raise Unresolved(f'parameter "{visible(name)}": {error}') from None
        if value is not None:
            known[name] = value
    return known, asked
