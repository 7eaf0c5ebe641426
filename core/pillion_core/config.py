"""`config.json`: what the controller renders and a sidecar reads.

Old sidecars outlive upgrades, so the format only grows. A reader ignores unknown fields. A field
that narrows access comes with a name in its entry's `requires`, and a reader that does not know
that name withholds the entry. An unknown `version` serves nothing.
"""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from pillion_core.errors import PillionError
from pillion_core.mcp import patterns

VERSION = 1
# A Secret holds 1 MiB. Files written by hand get more room.
MAX_BYTES = 8 << 20
FEATURES = frozenset(
    {
        "agent.deny",
        "agent.template",
        "approval",
        "audit",
        "declared-tools",
        "dpop",
        "identity",
        "limits",
        "pins",
        "prefixed-patterns",
        "required-overrides",
        "rules",
        "tool-policy",
        "unix-socket",
    }
)
# The fields of an Agent and of its parts that every sidecar enforces, or may ignore without serving
# more. Any other field that is set makes the Agent require the feature "agent.FIELD".
_PLAIN_AGENT_FIELDS = frozenset(
    {"name", "prompt", "tools", "headers", "secretHeaders", "mcpServers", "problems", "withheld"}
    | {"requires", "server", "tool", "url", "description", "allow", "servers", "reasons"}
    | {"narrowed", "alwaysListed", "model", "outputSchema", "forQuery"}
)
# Every sidecar that reads `narrowed` enforces these fields of its entries.
_NARROWING_FIELDS = frozenset({"alias", "fixed", "secret", "filters", "gate"})
# These require the same feature as on a server, in place of one of their own.
_SHARED_FEATURES = {"gates": "approval", "rules": "rules"}

Seconds = Annotated[float, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(gt=0)]
RetryPolicy = Literal["auto", "always", "conservative"]
Sessions = Literal["perClient", "shared"]
OnTimeout = Literal["reject", "proceed"]
IdentityMode = Literal["perUser", "exchange", "workload"]
AuditArguments = Literal["none", "digest", "full"]
Provider = Literal["openai", "anthropic", "azure", "bedrock"]


class ConfigError(PillionError):
    """The file does not parse."""


class UnknownVersionError(ConfigError):
    """The file is from a format that this release does not know."""


class _Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """The base of every part of the file."""

    def __repr__(self) -> str:
        # Records hold credentials, and a repr ends up in tracebacks.
        return f"{type(self).__name__}({getattr(self, 'name', '...')})"


class Overrides(_Record, frozen=True):
    """Which headers a run may set ("*" is any), and which it must."""

    allow: tuple[str, ...] = ("Authorization",)
    require: tuple[str, ...] = ()
    # The shared headers and query parameters that are still sent beside a run's own credential.
    keep: tuple[str, ...] = ()


class ArgumentMatch(_Record, frozen=True):
    """A regular expression for the text of one top-level argument."""

    argument: str
    pattern: str


class Rule(_Record, frozen=True):
    """A condition that each call of the tools must meet."""

    # CEL. Only true satisfies it.
    require: str
    tools: tuple[str, ...] = ("*",)
    message: str = ""


class Gate(_Record, frozen=True):
    """Which calls wait for a person's approval. With no condition, every call of the tools does."""

    tools: tuple[str, ...] = ("*",)
    # CEL. Only false waives the approval.
    when: str | None = None
    # The approval is waived if none of these matches.
    matches: tuple[ArgumentMatch, ...] = ()
    timeout: Seconds = 300.0
    on_timeout: OnTimeout = "reject"


class ToolPolicy(_Record, frozen=True):
    """Which of a server's tools may be listed and called."""

    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    read_only: bool = False
    # Tool name to approved digest. None turns pinning off; empty approves nothing.
    pins: dict[str, str] | None = None
    # For each pattern that the controller added to `deny`, the reason to show for it.
    reasons: dict[str, str] = {}
    rules: tuple[Rule, ...] = ()
    gates: tuple[Gate, ...] = ()
    # Patterns for the tools that stay in the list when search replaces it.
    always_listed: tuple[str, ...] = ()


class Identity(_Record, frozen=True):
    """Whose token a server gets, in place of a credential that all callers share."""

    mode: IdentityMode
    # The rest is for the workload mode, in which the sidecar gets the token itself.
    # The audience of the pod's projected token.
    audience: str = ""
    # How that is presented: as a grant, as the client's assertion, or to the server itself.
    flow: Literal["jwtBearer", "clientAssertion", "direct"] = "jwtBearer"
    token_endpoint: str = ""
    client_id: str | None = None
    scopes: tuple[str, ...] = ()
    resource: str | None = None


class Limits(_Record, frozen=True):
    """How much of a server one pod may use."""

    max_concurrent_calls: Count | None = None
    calls_per_minute: Count | None = None


class DeclaredTool(_Record, frozen=True):
    """A Tool of type http or builtin, which the sidecar carries out with no MCP server."""

    name: str
    # The rest of its entry in a list of tools.
    definition: dict[str, Any] = {}
    builtin: Literal["noop", "terminate"] | None = None
    method: str = "GET"
    # What follows the server's address, and the body. Both are templates.
    path: str = ""
    body: str | None = None
    # The body's own parameters, and the names of those that came from a Secret.
    parameters: dict[str, str] = {}
    secret: tuple[str, ...] = ()


class ServerConfig(_Record, frozen=True):
    """One server, with its address and credentials resolved."""

    # Unique in the file: the prefix of its tools and the name in its own route.
    name: str
    # The MCPServer as "namespace/name", for metrics.
    source: str = ""
    url: str = ""
    # The address came from a Secret, so no part of it may be shown.
    secret_url: bool = False
    # A Unix socket to connect to. The URL then gives only the path and the Host header.
    socket: str | None = None
    transport: Literal["http", "sse"] = "http"
    headers: dict[str, str] = {}
    # The names of the headers whose values came from a Secret.
    secret_headers: tuple[str, ...] = ()
    # The OAuth access token. It replaces an Authorization in `headers`.
    bearer: str | None = None
    # The private key that the token is bound to (RFC 9449), which signs a proof for each request.
    dpop_key: str | None = None
    identity: Identity | None = None
    # The command that logs in, which an agent is told when the server answers 401.
    login: str | None = None
    # PEM certificates of a private CA.
    ca: str | None = None
    timeout: Seconds = 30.0
    tool_call_timeout: Seconds | None = None
    retry_policy: RetryPolicy = "auto"
    sessions: Sessions = "perClient"
    overrides: Overrides = Overrides()
    tools: ToolPolicy = ToolPolicy()
    limits: Limits = Limits()
    # What the call log keeps of each call's arguments.
    audit_arguments: AuditArguments = "none"
    # A result with more text than this is cut, and read on in parts.
    max_characters: Count | None = None
    # Set if the entry stands for this one Tool, and not for an MCP server.
    tool: DeclaredTool | None = None
    # No pod gets it but through an Agent: a declared tool, or another namespace's server that only
    # a Tool refers to.
    agent_only: bool = False
    # Why the server must not be used. Such an entry needs no other field.
    withheld: str | None = None
    requires: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """What a model is told that a failure or a note is about."""
        return f"Tool {self.tool.name}" if self.tool else f"MCP server {self.name}"


class ToolRef(_Record, frozen=True):
    """One tool of one server, by the server's own name for it, and how an Agent gets it."""

    server: str
    tool: str
    # Shown in place of the server's own.
    description: str | None = None
    # Shown in place of the tool's name.
    alias: str | None = None
    # Arguments that every call is sent with, and the names of those that came from a Secret.
    fixed: dict[str, str] = {}
    secret: tuple[str, ...] = ()
    # jq, applied to each result in turn.
    filters: tuple[str, ...] = ()
    gate: Gate | None = None
    # Only in `ForQuery`. More fixed arguments: by the name of a Query's parameter, and by a
    # template on `.Query`.
    query_parameters: dict[str, str] = {}
    query_templates: dict[str, str] = {}


class InlineServer(_Record, frozen=True):
    """A server that is given by its address alone, with no MCPServer."""

    name: str
    url: str


class Model(_Record, frozen=True):
    """One Model, with its address and key resolved."""

    name: str
    provider: Provider = "openai"
    # The provider's name for it. Every request is sent for this one.
    model: str = ""
    url: str = ""
    secret_url: bool = False
    # The provider's key is among them.
    headers: dict[str, str] = {}
    secret_headers: tuple[str, ...] = ()
    ca: str | None = None
    # Azure's `api-version`.
    api_version: str = ""
    # Fields of a request, as JSON values. The agent is told the first, and the sidecar sets those
    # that came from a Secret.
    properties: dict[str, Any] = {}
    secret_properties: dict[str, Any] = {}
    withheld: str | None = None
    requires: tuple[str, ...] = ()


class ModelRef(_Record, frozen=True):
    """An Agent's Model, and the headers that the Agent's overrides give it."""

    name: str
    headers: dict[str, str] = {}
    secret_headers: tuple[str, ...] = ()
    # Header name to the parameter of a Query that gives its value.
    query_headers: dict[str, str] = {}
    # Why this Agent may not use the Model. It keeps its tools.
    withheld: str | None = None


class PromptTemplate(_Record, frozen=True):
    """A prompt that needs a Query's parameters."""

    text: str
    values: dict[str, str] = {}
    # A name in the template to the parameter of the Query that gives its value.
    query_parameters: dict[str, str] = {}


class ForQuery(_Record, frozen=True):
    """What an Agent gets only while it runs a Query, whose parameters complete it."""

    tools: tuple[ToolRef, ...] = ()
    servers: tuple[str, ...] = ()
    # Server name to header name to the parameter that gives its value.
    headers: dict[str, dict[str, str]] = {}
    # The patterns of the Agent's `deny` that keep a glob from giving these tools until then.
    lifted: tuple[str, ...] = ()


class Agent(_Record, frozen=True):
    """An Agent's prompt, and the tools and headers that its pods get."""

    name: str
    prompt: str = ""
    # In place of `prompt`. Such an Agent is served only for a Query.
    template: PromptTemplate | None = None
    output_schema: dict[str, Any] | None = None
    for_query: ForQuery | None = None
    tools: tuple[ToolRef, ...] = ()
    # Every entry for a tool that one of them restricts. They are kept out of `tools`, so that an
    # older sidecar leaves out these tools and serves the rest.
    narrowed: tuple[ToolRef, ...] = ()
    # Globs on `server__tool` that select more tools, among those of `servers` with no entry.
    allow: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    # Server name to the headers that the Agent's overrides give it.
    headers: dict[str, dict[str, str]] = {}
    # The names of the headers whose values came from a Secret, for any of its servers.
    secret_headers: tuple[str, ...] = ()
    # `spec.mcpServers`: the Agent gets all of their tools, and they get no headers.
    mcp_servers: tuple[InlineServer, ...] = ()
    # As in `ToolPolicy`, with patterns on `server__tool`.
    deny: tuple[str, ...] = ()
    reasons: dict[str, str] = {}
    rules: tuple[Rule, ...] = ()
    gates: tuple[Gate, ...] = ()
    always_listed: tuple[str, ...] = ()
    model: ModelRef | None = None
    # One sentence for each tool or server of the Agent's that was left out.
    problems: tuple[str, ...] = ()
    withheld: str | None = None
    requires: tuple[str, ...] = ()


class Config(_Record, frozen=True):
    """The whole file: one namespace's servers, Agents and Models."""

    version: int
    revision: str = ""
    servers: tuple[ServerConfig, ...] = ()
    agents: tuple[Agent, ...] = ()
    models: tuple[Model, ...] = ()


class _Versioned(msgspec.Struct):
    """The one field that is read before the format is known."""

    version: int


class _Outline(msgspec.Struct):
    """The file with its entries still undecoded."""

    revision: str = ""
    servers: list[msgspec.Raw] = []
    agents: list[msgspec.Raw] = []
    models: list[msgspec.Raw] = []


class _EntryOutline(msgspec.Struct):
    """What tells whether this release can enforce an entry."""

    name: str
    requires: list[str] = []


_Entry = TypeVar("_Entry", ServerConfig, Agent, Model)


def build(
    servers: Sequence[ServerConfig], agents: Sequence[Agent] = (), models: Sequence[Model] = ()
) -> Config:
    """Sorts the entries, fills in `requires`, and derives the revision from the content."""
    config = Config(
        VERSION,
        servers=tuple(
            msgspec.structs.replace(server, requires=_features(server))
            for server in sorted(servers, key=lambda server: server.name)
        ),
        agents=tuple(
            msgspec.structs.replace(agent, requires=_agent_features(agent))
            for agent in sorted(agents, key=lambda agent: agent.name)
        ),
        models=tuple(sorted(models, key=lambda model: model.name)),
    )
    return msgspec.structs.replace(config, revision=hashlib.sha256(dumps(config)).hexdigest()[:16])


def dumps(config: Config) -> bytes:
    return msgspec.json.encode(config, order="deterministic")


def loads(data: bytes) -> Config:
    """Reads a config. An entry that needs an unknown feature comes back withheld."""
    if len(data) > MAX_BYTES:
        raise ConfigError(f"it is larger than {MAX_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned, strict=False).version
        if version != VERSION:
            raise UnknownVersionError(
                f"its version is {version} and this sidecar reads {VERSION}; "
                "restart the pod to get a newer sidecar"
            )
        outline = msgspec.json.decode(text, type=_Outline)
        servers, agents = _entries(outline.servers, ServerConfig), _entries(outline.agents, Agent)
        models = _entries(outline.models, Model)
    except UnicodeDecodeError:
        raise ConfigError("it is not UTF-8") from None
    except RecursionError:
        raise ConfigError("it is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise ConfigError(str(error)) from None
    return Config(version, outline.revision, servers, agents, models)


def _entries(raws: list[msgspec.Raw], kind: type[_Entry]) -> tuple[_Entry, ...]:
    entries: dict[str, _Entry] = {}
    for raw in raws:
        outline = msgspec.json.decode(raw, type=_EntryOutline)
        label = f"{kind.__name__.removesuffix('Config').lower()} {outline.name!r}"
        if outline.name in entries:
            raise ConfigError(f"{label} appears twice")
        if unknown := sorted(set(outline.requires) - FEATURES):
            entries[outline.name] = kind(
                outline.name,
                withheld=f"it needs {', '.join(unknown)}, which this sidecar lacks; "
                "restart the pod to get a newer sidecar",
            )
            continue
        try:
            entries[outline.name] = msgspec.json.decode(raw, type=kind, strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"{label}: {error}") from None
    return tuple(entries.values())


def _features(server: ServerConfig) -> tuple[str, ...]:
    policy = server.tools
    used = {
        "approval": bool(policy.gates),
        # A sidecar that ignored this would let calls through with less on record than was asked.
        "audit": server.audit_arguments != "none",
        "declared-tools": server.tool is not None,
        "dpop": server.dpop_key is not None,
        "identity": server.identity is not None,
        "limits": server.limits != Limits(),
        "pins": policy.pins is not None,
        # A sidecar that does not know such a pattern would deny nothing by it.
        "prefixed-patterns": any(patterns.is_prefixed(p, server.name) for p in policy.deny),
        "required-overrides": bool(server.overrides.require),
        "rules": bool(policy.rules),
        "tool-policy": policy.allow is not None or bool(policy.deny) or policy.read_only,
        "unix-socket": server.socket is not None,
    }
    return tuple(feature for feature, is_used in used.items() if is_used)


def _agent_features(agent: Agent) -> tuple[str, ...]:
    whole = msgspec.to_builtins(agent)
    used = set(whole).union(*whole.get("tools", ()), *whole.get("mcpServers", ()))
    used |= set().union(*whole.get("narrowed", ())) - _NARROWING_FIELDS
    return tuple(sorted(_SHARED_FEATURES.get(f, f"agent.{f}") for f in used - _PLAIN_AGENT_FIELDS))
