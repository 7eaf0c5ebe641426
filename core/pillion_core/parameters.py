"""Completes an Agent with the parameters of the Query that it runs. It does no I/O."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from pillion_core import headers
from pillion_core.config import Agent, ForQuery, PromptTemplate, ToolRef
from pillion_core.errors import PillionError
from pillion_core.templates import Template, TemplateError
from pillion_core.text import visible

# The key under which a fixed argument's template finds the Query's parameters.
QUERY = "Query"


class ParameterError(PillionError):
    """The Query's parameters do not fit the Agent. The message holds none of their values."""


def for_query(agent: Agent, parameters: Mapping[str, str], secret: Collection[str]) -> Agent:
    """`secret` names the parameters that came from a Secret, which no model may read."""
    given, later = _Given(parameters, secret), agent.for_query or ForQuery()
    try:
        prompt = given.prompt(agent.template) if agent.template else agent.prompt
        tools = tuple(map(given.tool, later.tools))
        filled = {
            server: headers.merge(agent.headers.get(server, {}), given.headers(named))
            for server, named in later.headers.items()
        }
    except (ParameterError, TemplateError) as error:
        raise ParameterError(f"Agent {agent.name}: {error}") from None
    hidden = (h for named in later.headers.values() for h, name in named.items() if name in secret)
    return replace(
        agent,
        prompt=prompt,
        template=None,
        for_query=None,
        narrowed=agent.narrowed + tools,
        servers=agent.servers + later.servers,
        headers=agent.headers | filled,
        secret_headers=(*agent.secret_headers, *hidden),
        deny=tuple(pattern for pattern in agent.deny if pattern not in later.lifted),
    )


class _Given:
    """A Query's parameters, and the places of an Agent that they fill."""

    def __init__(self, values: Mapping[str, str], secret: Collection[str]) -> None:
        self._values, self._secret = values, secret

    def prompt(self, template: PromptTemplate) -> str:
        values = dict(template.values)
        for key, name in template.query_parameters.items():
            values[key] = self._value(name, "its prompt")
            if name in self._secret:
                raise ParameterError(
                    f'the Query\'s parameter "{visible(name)}" comes from a Secret, so it may fill '
                    "a header or a fixed argument, and no prompt"
                )
        return Template(template.text).render(values)

    def tool(self, entry: ToolRef) -> ToolRef:
        place = f'its tool "{visible(entry.alias or entry.tool)}"'
        fixed, secret = dict(entry.fixed), list(entry.secret)
        for argument, name in entry.query_parameters.items():
            fixed[argument] = self._value(name, place)
            if name in self._secret:
                secret.append(argument)
        for argument, text in entry.query_templates.items():
            template = Template(text)
            for path in sorted(template.printed - template.tested):
                self._value(path[1], place)
            fixed[argument] = template.render({QUERY: self._values})
            if any(path[1] in self._secret for path in template.printed):
                secret.append(argument)
        return replace(
            entry, fixed=fixed, secret=tuple(secret), query_parameters={}, query_templates={}
        )

    def headers(self, named: Mapping[str, str]) -> dict[str, str]:
        filled = {}
        for header, name in named.items():
            value = filled[header] = self._value(name, f"its header {header}").strip()
            if problem := headers.problem(header, value) if value else "the value is empty":
                raise ParameterError(f'header {header}, from "{visible(name)}": {problem}')
        return filled

    def _value(self, name: str, place: str) -> str:
        if name not in self._values:
            raise ParameterError(
                f'{place} needs the parameter "{visible(name)}"; add it to the Query\'s parameters'
            )
        return self._values[name]
