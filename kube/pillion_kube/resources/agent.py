"""The Agent kind."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from pillion_kube.resources.base import Lenient, Model, Resource, Url, Word
from pillion_kube.resources.conditions import Conditions
from pillion_kube.resources.parts.approval import Approval
from pillion_kube.resources.parts.rules import CallPolicy, Globs
from pillion_kube.resources.parts.values import Header, HeaderValue, KeySource


class AgentTool(Model):
    """One Tool that the Agent may use."""

    type: Literal["mcp", "custom", "http", "agent", "team", "builtin", "built-in"]
    """The Tool's type, or custom for whichever it has. Pillion does not serve agent and team."""
    name: Word
    """The name of a Tool in the same namespace. With partial, the name that the model sees."""
    description: str | None = None
    """Shown to the model in place of the tool's own description."""
    functions: Annotated[tuple[dict[str, Any], ...], Field(max_length=64)] = ()
    """Filters for each result, applied in turn. Each has name: jq, and the program as its value."""
    partial: dict[str, Any] | None = None
    """Fixes arguments, which the model can neither see nor set. It has name (the Tool), and
    parameters, each with a name and a value or valueFrom."""
    approval: Approval | None = None
    """Whether a person must approve each call."""


class Requirement(Model):
    """One condition on a label."""

    key: Annotated[str, Field(min_length=1, max_length=317)]
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""
    values: Annotated[tuple[str, ...], Field(max_length=256)] = ()
    """Needed for In and NotIn, and not allowed otherwise."""

    def is_sound(self) -> bool:
        return bool(self.values) == (self.operator in ("In", "NotIn"))

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class LabelSelector(Model):
    """A Kubernetes label selector."""

    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that must all be there."""
    match_expressions: Annotated[tuple[Requirement, ...], Field(max_length=64)] = ()
    """Requirements that must all hold."""

    def is_sound(self) -> bool:
        return all(requirement.is_sound() for requirement in self.match_expressions)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class OverrideSource(KeySource):
    """Where an override's value is kept."""

    one_of = (*KeySource.one_of, "query_parameter_ref")

    query_parameter_ref: dict[str, Any] | None = None
    """The name of a Query's parameter. What needs it is served only while a Query runs."""


class OverrideValue(HeaderValue):
    """An override's value, or where to find it."""

    value_from: OverrideSource | None = None
    """Where to find the whole value, in the Agent's namespace."""


class OverrideHeader(Header):
    """One header of an override."""

    value: OverrideValue
    """The header's value."""


class Override(Model):
    """Headers for the servers that a selector matches."""

    resource_type: Literal["model", "mcpserver"]
    """What the headers are for."""
    headers: Annotated[tuple[OverrideHeader, ...], Field(max_length=64)] = ()
    """They replace the server's own headers and OAuth token."""
    label_selector: LabelSelector = LabelSelector()
    """Which of the namespace's MCPServers, own or imported, get them. Default: all. If it
    selects none of the Agent's, those with a shared credential are withheld."""


class InlineServer(Model):
    """A server that is given by URL, with no MCPServer."""

    name: Word
    """The prefix of its tools."""
    url: Url
    """Its endpoint."""


class AgentToolPolicy(CallPolicy):
    """Which tools the Agent gets by pattern, and on what terms. Globs are on `server__tool`."""

    allow: Globs = ()
    """Globs of tools that the Agent gets beside those in spec.tools."""
    deny: Globs = ()
    """Globs of tools to withhold. They win over allow and spec.tools."""


class AgentExtensions(Model):
    """`spec.pillion`: the settings that Ark does not have."""

    tools: AgentToolPolicy = AgentToolPolicy()
    """More tools by glob, and conditions on the Agent's calls."""


class AgentSpec(Model):
    """What a user writes for an Agent."""

    prompt: str = ""
    """The system prompt, which the sidecar serves at /agent. With parameters, a Go template."""
    description: str = ""
    """What the agent is for, for people."""
    tools: Annotated[tuple[AgentTool, ...], Field(max_length=2000)] = ()
    """The Tools that a pod bound to this Agent may use."""
    overrides: Annotated[tuple[Override, ...], Field(max_length=64)] = ()
    """Headers for this Agent's calls. Later entries win."""
    mcp_servers: Annotated[tuple[InlineServer, ...], Field(max_length=256)] = ()
    """More servers, by URL. The Agent gets all of their tools, and they get no headers."""
    model_ref: dict[str, Any] | None = None
    """The Model that the Agent's pods may call: its name, in the same namespace. Default: the Model
    named default, if there is one."""
    parameters: tuple[dict[str, Any], ...] = ()
    """Values for the prompt, which reads one as .NAME. Each has a name, and a value or a
    valueFrom with a secretKeyRef, a configMapKeyRef or a queryParameterRef."""
    execution_engine: dict[str, Any] | None = None
    """Accepted for Ark's manifests, and not used."""
    output_schema: dict[str, Any] | None = None
    """The JSON Schema of the agent's answer, which the sidecar serves at /agent."""
    pillion: AgentExtensions = AgentExtensions()
    """Pillion's own settings, all optional."""


class AgentStatus(Lenient):
    """What the controller reports of an Agent."""

    ignored_fields: tuple[str, ...] = ()
    """The fields of the spec that Pillion does not act on."""
    conditions: Conditions = ()
    """Available, and Rendered when the namespace's config has a problem."""


class Agent(Resource):
    """A prompt and a set of Tools, for pods annotated pillion.dev/agent."""

    spec: AgentSpec = AgentSpec()
    """What the agent may use."""
    status: AgentStatus = AgentStatus()
    """Whether all of that was found."""
