"""What the page is sent. In JSON, names are camelCase and every field is present.

Summaries are live, and details are fetched on demand. Every text may be someone else's, and none
holds a credential. Times are RFC 3339. A server's `id` is `namespace/name`.
"""

from typing import Any, Literal

import msgspec

Json = dict[str, Any]
Health = Literal["ok", "warning", "failure", "unknown"]


class View(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The base of every view."""


# The live sections.


class About(View, frozen=True, kw_only=True):
    """What the console is looking at."""

    mode: Literal["cluster", "local"]
    # The kubeconfig's context, or the files' names.
    title: str
    # The one namespace that is shown, or None for all.
    namespace: str | None = None
    user: str | None = None
    version: str


class Notice(View, frozen=True, kw_only=True):
    """Why a part of the page is missing or may be out of date."""

    kind: Literal["forbidden", "disconnected", "stale", "absent"]
    # The sections that it affects. With none, it is about the whole page.
    sections: tuple[str, ...] = ()
    message: str
    fix: str | None = None


class Namespace(View, frozen=True, kw_only=True):
    """A namespace that has servers or Agents, or is labelled for injection."""

    name: str
    # The label's value: enabled or opt-in.
    injection: str | None = None


class Server(View, frozen=True, kw_only=True):
    """A server, as `pillion status` shows it."""

    id: str
    namespace: str
    name: str
    health: Health
    # One word, and the sentence that explains it.
    reason: str | None = None
    message: str = ""
    # The state or mode of its OAuth, such as Required or Authorized.
    auth: str | None = None
    can_log_in: bool = False
    tool_count: int | None = None
    # So that the page can search by a tool's name.
    tool_names: tuple[str, ...] = ()
    pending_tools: int = 0


class Pod(View, frozen=True, kw_only=True):
    """A pod that has a sidecar or should have one. A local proxy is one pod."""

    namespace: str
    name: str
    health: Health
    sidecar: Literal["injected", "outdated", "missing", "skipped"]
    detail: str | None = None
    # Replicas share this, so that the picture can draw them as one.
    workload: str | None = None
    agent: str | None = None
    # It reaches every server of its namespace, and also those in `servers`.
    all_servers: bool = False
    servers: tuple[str, ...] = ()


class Agent(View, frozen=True, kw_only=True):
    """An Agent, and the ids of the servers whose tools it has."""

    namespace: str
    name: str
    health: Health
    message: str = ""
    description: str = ""
    servers: tuple[str, ...] = ()


class HeldCall(View, frozen=True, kw_only=True):
    """A call that waits for a person, or did."""

    namespace: str
    name: str
    # Sent back with the decision, which then applies to this call or to none.
    uid: str
    # Pending, Approved, Denied, or how it ended.
    phase: str
    pod: str
    agent: str | None = None
    query: str | None = None
    user: str | None = None
    server: str
    tool: str
    created_at: str
    deadline: str
    on_timeout: Literal["reject", "proceed"] = "reject"
    decided_by: str | None = None
    reason: str | None = None


class PendingChange(View, frozen=True, kw_only=True):
    """A pinned server's tool that is withheld until someone accepts it."""

    namespace: str
    server: str
    tool: str


class Query(View, frozen=True, kw_only=True):
    """A Query. `input` is cut to one line."""

    namespace: str
    name: str
    phase: str
    target: str | None = None
    input: str = ""
    message: str = ""
    created_at: str
    duration: str = ""
    tokens: int | None = None


class Finding(View, frozen=True, kw_only=True):
    """A line of `pillion check`."""

    check: str
    namespace: str | None = None
    result: Health
    message: str
    fix: str | None = None
    # Where the fault is, if that is known: the kind and name, the file, and the field.
    object: str | None = None
    file: str | None = None
    field: str | None = None


class Findings(View, frozen=True, kw_only=True):
    """The latest run of the checks. `checked_at` is None until the first has ended."""

    checked_at: str | None = None
    is_running: bool = False
    findings: tuple[Finding, ...] = ()


class Overview(View, frozen=True, kw_only=True):
    """All that is live. Each field is a section, and None means that it is still loading."""

    about: About
    notices: tuple[Notice, ...] = ()
    namespaces: tuple[Namespace, ...] | None = None
    servers: tuple[Server, ...] | None = None
    pods: tuple[Pod, ...] | None = None
    agents: tuple[Agent, ...] | None = None
    approvals: tuple[HeldCall, ...] | None = None
    changes: tuple[PendingChange, ...] | None = None
    queries: tuple[Query, ...] | None = None
    findings: Findings = Findings()


# The details.


class Fact(View, frozen=True, kw_only=True):
    """A line of a table of settings."""

    label: str
    value: str


class Tool(View, frozen=True, kw_only=True):
    """A tool of a server, or one that a pod may call."""

    # In a pod, the name to call it by.
    name: str
    server: str | None = None
    description: str = ""
    input_schema: Json | None = None
    read_only: bool = False
    # As in MCP, a tool is destructive unless its hints say that it is not.
    destructive: bool = True
    # Any of rules, approval, fixed and filtered.
    policy: tuple[str, ...] = ()
    # Why it cannot be used, if it cannot.
    problem: str | None = None


class ServerDetail(View, frozen=True, kw_only=True):
    """A server's settings and tools."""

    facts: tuple[Fact, ...] = ()
    tools: tuple[Tool, ...] = ()
    problems: tuple[str, ...] = ()


class PodServer(View, frozen=True, kw_only=True):
    """A server as one pod's sidecar finds it."""

    name: str
    # ready, connecting, unreachable or withheld.
    state: str
    reason: str | None = None


class MissingTool(View, frozen=True, kw_only=True):
    """A tool that a pod's server has and the pod may not call."""

    server: str
    tool: str
    reason: str


class PodDetail(View, frozen=True, kw_only=True):
    """What `pillion tools --all` shows."""

    tools: tuple[Tool, ...] = ()
    missing: tuple[MissingTool, ...] = ()
    servers: tuple[PodServer, ...] = ()
    problems: tuple[str, ...] = ()


class HeldCallDetail(View, frozen=True, kw_only=True):
    """A held call with its whole arguments, as indented text that keeps every digit."""

    call: HeldCall
    arguments: str


class Change(View, frozen=True, kw_only=True):
    """What `pillion diff` shows of one tool."""

    tool: str
    # None for a new tool. Both digests are sent back to accept the change.
    approved_digest: str | None
    digest: str | None
    # Each starts with "- ", "+ " or two spaces. Invisible characters are escaped.
    lines: tuple[str, ...] = ()
    # Why it cannot be accepted, if it cannot.
    problem: str | None = None


class QueryDetail(View, frozen=True, kw_only=True):
    """A Query's whole input and answer."""

    query: Query
    input: str
    response: str | None = None


class Call(View, frozen=True, kw_only=True):
    """A finished call. It holds neither arguments nor result."""

    at: str
    namespace: str
    pod: str
    server: str | None = None
    tool: str
    # ok, or the call log's word for what went wrong.
    outcome: str
    duration_ms: float
    # Why it has no result.
    reason: str | None = None
    attempts: int = 1
    agent: str | None = None
    query: str | None = None
    # How long it waited for a person, which `duration_ms` leaves out.
    held_ms: float | None = None


class Calls(View, frozen=True, kw_only=True):
    """Recent calls, newest first, and a sentence for each pod that could not be asked."""

    calls: tuple[Call, ...] = ()
    problems: tuple[str, ...] = ()


class Result(View, frozen=True, kw_only=True):
    """What a tried tool answered."""

    is_error: bool
    # Each content block, as `pillion call` prints it.
    content: tuple[str, ...] = ()
    # The structured content, as indented JSON.
    structured: str | None = None
    duration_ms: float


class Login(View, frozen=True, kw_only=True):
    """A login. While it is pending, the page offers `url` as a link to a new tab."""

    state: Literal["pending", "authorized", "failed"]
    url: str | None = None
    message: str = ""


# What the page sends.


class Decision(View, frozen=True, kw_only=True):
    """A person's answer to the held call with this `uid`."""

    uid: str
    verdict: Literal["Approved", "Denied"]
    reason: str = ""


class Acceptance(View, frozen=True, kw_only=True):
    """The change that a person was shown, and accepts."""

    tool: str
    approved_digest: str | None
    digest: str


class Trial(View, frozen=True, kw_only=True):
    """A call to make. `arguments` is a JSON object as text, so that numbers keep every digit."""

    tool: str
    arguments: str = "{}"
    confirmed: bool = False
