"""The MCPServer kind."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from pillion_core.config import AuditArguments, RetryPolicy, Sessions
from pillion_kube.resources.base import Lenient, Model, NamespaceName, Resource, Rule, Word
from pillion_kube.resources.conditions import Conditions
from pillion_kube.resources.parts.authorization import Authorization, AuthorizationStatus
from pillion_kube.resources.parts.duration import Duration, PositiveDuration
from pillion_kube.resources.parts.oauth import OAuth
from pillion_kube.resources.parts.rules import CallPolicy, Globs
from pillion_kube.resources.parts.run import Run
from pillion_kube.resources.parts.values import Address, Header, HeaderName, KeySource

HeaderNames = Annotated[tuple[HeaderName, ...], Field(max_length=64)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]


class Retry(Model):
    """The retry settings."""

    policy: RetryPolicy = "auto"
    """auto does not retry 500, 502 or 504 for a tool that declares itself an unsafe write.
    always retries those too. conservative retries only failed connections, 429 and 503."""


class Overrides(Model):
    """The rules for per-run headers."""

    allow: HeaderNames = ("Authorization",)
    """The headers that a run may set. "*" allows any."""
    require: HeaderNames = ()
    """The headers that a run must set."""
    keep: Annotated[tuple[Word, ...], Field(max_length=64)] = ()
    """A run's own credential replaces every shared one. These headers and query parameters, such
    as a gateway's key, are still sent beside it."""


class Tls(Model):
    """The TLS settings."""

    ca: KeySource | None = None
    """The PEM certificates of a private CA."""


class ToolPolicy(CallPolicy):
    """Which tools are served, and on what terms."""

    allow: Globs | None = None
    """Globs on tool names, with or without `server__`. Absent allows all, and empty allows none."""
    deny: Globs = ()
    """Globs of tools to withhold. They win over allow."""
    read_only: bool = False
    """Serve only tools that declare readOnlyHint."""
    pin: bool = False
    """Withhold a tool that is new or has changed since first discovery, until it is approved."""


class Limits(Model):
    """The limits on each pod's calls."""

    max_concurrent_calls: Count | None = None
    """How many calls a pod may have in flight. Others wait."""
    calls_per_minute: Count | None = None
    """How many calls a pod may make in a minute. Others are refused."""


class Audit(Model):
    """What the call log keeps."""

    arguments: AuditArguments | None = None
    """none, the default, logs no arguments. digest logs their SHA-256, and full logs them whole."""


class Results(Model):
    """The limits on a tool's result."""

    max_characters: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    """A result with more text than this is cut, and the model reads on in parts."""


_HAS_OWN_MODE = "has(self.oauth) && has(self.oauth.mode) && self.oauth.mode != 'shared'"
_ONLY_SHARED = "only with oauth.mode shared; the other modes never use a shared credential"


def _not_overridden(field: str, written: Callable[[Overrides], tuple[str, ...]]) -> Rule:
    return Rule(
        f"overrides.{field}",
        "can name Authorization only with oauth.mode shared; the other modes set it themselves",
        f"!({_HAS_OWN_MODE} && has(self.overrides) && has(self.overrides.{field})"
        f" && self.overrides.{field}.exists(name, name.lowerAscii() == 'authorization'))",
        lambda own: (
            not own.oauth.own_mode
            or field not in own.overrides.model_fields_set
            or "authorization" not in map(str.lower, written(own.overrides))
        ),
    )


class Extensions(Model):
    """`spec.pillion`: the settings that Ark does not have."""

    cross_checks = (
        Rule(
            "shareWith",
            "cannot be set with run.placement: pod; create the MCPServer in each namespace",
            "!(has(self.shareWith) && size(self.shareWith) > 0"
            " && has(self.run) && has(self.run.placement) && self.run.placement == 'pod')",
            lambda own: not (own.share_with and own.run and own.run.placement == "pod"),
        ),
        Rule(
            "oauth.mode",
            "must be shared for a stdio server, which takes its credentials from run.env",
            f"!(has(self.run) && {_HAS_OWN_MODE})",
            lambda own: not (own.run and own.oauth.own_mode),
        ),
        _not_overridden("allow", lambda overrides: overrides.allow),
        _not_overridden("require", lambda overrides: overrides.require),
    )

    run: Run | None = None
    """A stdio server for Pillion to start, in place of an address."""
    retry: Retry = Retry()
    """Which failed calls are tried again."""
    sessions: Sessions | None = None
    """perClient, the default, gives each client of a pod its own session with the server. shared
    declares that the server keeps no state, so that they can all use one."""
    overrides: Overrides = Overrides()
    """Which headers a single run may or must set."""
    tls: Tls = Tls()
    """How the server's certificate is verified."""
    share_with: Annotated[tuple[NamespaceName, ...], Field(max_length=5000)] = ()
    """The namespaces that may use this server, and so its credential."""
    oauth: OAuth = OAuth()
    """Whose token the server gets, and settings for OAuth providers that need them."""
    tools: ToolPolicy = ToolPolicy()
    """Which of the server's tools pods may use, and with which arguments."""
    limits: Limits = Limits()
    """How hard each pod may use the server."""
    audit: Audit = Audit()
    """What the call log keeps of the server's calls."""
    results: Results = Results()
    """How much of a result the model gets at once."""


_RUNS = "has(self.pillion) && has(self.pillion.run)"
_SPEC_HAS_OWN_MODE = f"has(self.pillion) && {_HAS_OWN_MODE.replace('self.', 'self.pillion.')}"


def _not_with_run(field: str, cel: str, is_set: Callable[["MCPServerSpec"], object]) -> Rule:
    return Rule(
        field,
        "does not apply to a stdio server, which takes its settings from pillion.run.env",
        f"!({_RUNS} && {cel})",
        lambda spec: not (spec.pillion.run and is_set(spec)),
    )


class MCPServerSpec(Model):
    """What a user writes for an MCPServer."""

    cross_checks = (
        Rule(
            "address",
            "set exactly one of address and pillion.run",
            f"has(self.address) != ({_RUNS})",
            lambda spec: (spec.address is None) != (spec.pillion.run is None),
        ),
        _not_with_run("transport", "self.transport == 'sse'", lambda spec: spec.transport == "sse"),
        _not_with_run(
            "headers", "has(self.headers) && size(self.headers) > 0", lambda spec: spec.headers
        ),
        _not_with_run("authorization", "has(self.authorization)", lambda spec: spec.authorization),
        Rule(
            "authorization",
            f"can be set {_ONLY_SHARED}",
            f"!({_SPEC_HAS_OWN_MODE} && has(self.authorization))",
            lambda spec: not (spec.pillion.oauth.own_mode and spec.authorization),
        ),
        Rule(
            "pillion.oauth.clientID",
            "is for a login, and authorization.clientCredentials names its own client",
            "!(has(self.authorization) && has(self.authorization.clientCredentials)"
            " && has(self.pillion) && has(self.pillion.oauth) && has(self.pillion.oauth.clientID))",
            lambda spec: (
                not (
                    spec.authorization
                    and spec.authorization.client_credentials
                    and spec.pillion.oauth.client_id
                )
            ),
        ),
        Rule(
            "headers",
            f"can hold Authorization {_ONLY_SHARED}",
            f"!({_SPEC_HAS_OWN_MODE} && has(self.headers)"
            " && self.headers.exists(header, header.name.lowerAscii() == 'authorization'))",
            lambda spec: (
                not spec.pillion.oauth.own_mode
                or all(header.name.lower() != "authorization" for header in spec.headers)
            ),
        ),
    )

    address: Address | None = None
    """Where the server is. A server with pillion.run has none."""
    transport: Literal["http", "sse"] = "http"
    """http is Streamable HTTP, and sse is the older HTTP+SSE."""
    description: str = ""
    """What the server is for, for people."""
    timeout: PositiveDuration = "30s"
    """How long connecting may take."""
    tool_call_timeout: PositiveDuration | None = None
    """How long a call may take, retries included. Default: no limit."""
    poll_interval: Duration = "1m"
    """How often the controller lists the tools, once a second at most. 0s ends polling."""
    headers: Annotated[tuple[Header, ...], Field(max_length=64)] = ()
    """Headers for every request to the server. Agents never see them."""
    authorization: Authorization | None = None
    """OAuth. The access token replaces an Authorization in headers."""
    pillion: Extensions = Extensions()
    """Pillion's own settings, all optional."""


class ExtensionStatus(Lenient):
    """`status.pillion`: the fields that Ark does not have."""

    login_api: str | None = Field(default=None, alias="loginAPI")
    """Where `pillion auth` finds the login API: a path on the API server, or a loopback URL."""
    pinned: bool | None = None
    """Whether the server has ever had pins. If it has, nothing is approved without a person."""


class MCPServerStatus(Lenient):
    """What the controller reports of an MCPServer."""

    resolved_address: str | None = None
    """The server's URL, unless it comes from a Secret."""
    tool_count: int | None = None
    """How many tools the last successful listing had."""
    authorization: AuthorizationStatus | None = None
    """What is known of the server's OAuth."""
    conditions: Conditions = ()
    """Available and Discovering. Others appear only with a problem: PatternsMatched, RulesValid
    and Rendered."""
    pillion: ExtensionStatus | None = None
    """Pillion's own fields."""


class MCPServer(Resource):
    """An MCP server whose tools the namespace's injected pods can use."""

    spec: MCPServerSpec
    """Where the server is and how to call it."""
    status: MCPServerStatus = MCPServerStatus()
    """What the controller last saw."""
