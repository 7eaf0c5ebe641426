"""Set-ups for `pillion check`, which the tests of files and of a cluster share."""

from pillion_core.conventions import API_VERSION
from tests.support.kube import manifests

# Nothing listens there, and it is loopback in case a controller is running.
URL = "http://127.0.0.1:1/mcp"
POD = "spec.template.metadata.annotations"
POLICY = "spec.pillion.tools"


def resource(kind, name, version=API_VERSION, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def within(namespace, body):
    return body | {"metadata": body["metadata"] | {"namespace": namespace}}


def space(name="team", mode="enabled", **annotations):
    labels = {"pillion.dev/inject": mode} if mode else {}
    body = resource("Namespace", name, "v1")
    body["metadata"] |= {"labels": labels, "annotations": prefixed(annotations)}
    return body


def prefixed(written):
    return {f"pillion.dev/{key.replace('_', '-')}": value for key, value in written.items()}


def server(name="docs", *, key="docs", url=URL, pillion=None, **policy):
    headers = {"X-Api-Key": manifests.from_secret(key, "key")} if key else {}
    own = {"tools": policy, **(pillion or {})}
    return manifests.mcp_server(name, url=url, headers=headers, pillion=own)


def agent(name="reader", *tools, spec=None, **policy):
    listed = [{"type": "custom", "name": tool} for tool in tools]
    written = {"tools": listed, "pillion": {"tools": policy}, **(spec or {})}
    return resource("Agent", name, spec=written)


def model(name="default", url=URL):
    key = {"valueFrom": manifests.from_secret("docs", "key")}
    config = {"openai": {"baseUrl": {"value": url}, "apiKey": key}}
    spec = {"provider": "openai", "model": {"value": "small"}, "config": config}
    return resource("Model", name, spec=spec)


def http_tool(name="owner", url="http://127.0.0.1:1/{topic}", **spec):
    return resource("Tool", name, spec={"type": "http", "http": {"url": url}, **spec})


def mcp_tool(name, server, tool, **spec):
    binding = {"mcpServerRef": {"name": server}, "toolName": tool}
    return resource("Tool", name, spec={"type": "mcp", "mcp": binding, **spec})


def query(name="ask", target="reader", **spec):
    written = {"input": "Why?", "target": {"type": "agent", "name": target}, **spec}
    return resource("Query", name, spec=written)


def deployment(name="app", *, own=None, labels=None, spec=None, **annotations):
    """`own` are annotations on the Deployment itself. It has no replica, and so costs nothing."""
    pod = manifests.agent_pod(**{"automountServiceAccountToken": False, **(spec or {})})
    metadata = {"labels": {"app": name, **(labels or {})}, "annotations": prefixed(annotations)}
    template = {"metadata": metadata, "spec": pod["spec"]}
    written = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
    body = resource("Deployment", name, "apps/v1", spec=written)
    body["metadata"]["annotations"] = prefixed(own or {})
    return body


def granted(resource_name, account="default"):
    """A Role that may create one of Pillion's kinds, and its binding."""
    version, group = "rbac.authorization.k8s.io/v1", "rbac.authorization.k8s.io"
    rule = {"apiGroups": ["ark.mckinsey.com"], "resources": [resource_name], "verbs": ["create"]}
    role = {"apiGroup": group, "kind": "Role", "name": resource_name}
    subjects = [{"kind": "ServiceAccount", "name": account}]
    return [
        resource("Role", resource_name, version, rules=[rule]),
        resource("RoleBinding", resource_name, version, roleRef=role, subjects=subjects),
    ]


SOUND = [
    manifests.secret("docs", {"key": "never-printed"}),
    server(deny=["delete_*"]),
    model(),
    agent("reader", allow=["docs__*"]),
    deployment(servers="docs", wait_for="docs"),
    deployment("bound", agent="reader", models="default"),
]
_RULE = {"tools": ["serch"], "require": "true"}
_DIRECT = {"oauth": {"mode": "workload", "workload": {"flow": "direct", "audience": "billing"}}}
# Each is added to SOUND: objects, and the result, field and words of the last one's finding.
BROKEN = {
    "refused": (
        [deployment("refused", spec={"shareProcessNamespace": True})],
        ("failure", "spec.template.spec.shareProcessNamespace", "the webhook refuses its pods"),
    ),
    "misspelt key": (
        [deployment("misspelt", server="docs")],
        ("failure", f"{POD}[pillion.dev/server]", "did you mean pillion.dev/servers?"),
    ),
    "unknown server": (
        [deployment("no-server", servers="docs, dcos")],
        ("failure", f"{POD}[pillion.dev/servers]", 'write "docs"'),
    ),
    "unknown agent": (
        [deployment("no-agent", agent="raeder")],
        ("failure", f"{POD}[pillion.dev/agent]", 'write "reader"'),
    ),
    "unknown executor's agent": (
        [deployment("no-agents", agents="nobody")],
        ("failure", f"{POD}[pillion.dev/agents]", 'no Agent "nobody"'),
    ),
    "unknown model": (
        [deployment("no-model", models="large")],
        ("failure", f"{POD}[pillion.dev/models]", 'no Model "large"'),
    ),
    "waits for nothing": (
        [deployment("waits", wait_for="absent")],
        ("failure", f"{POD}[pillion.dev/wait-for]", "never starts"),
    ),
    "runs a remote server": (
        [deployment("runs", run="docs")],
        ("failure", f"{POD}[pillion.dev/run]", "does not run in pods"),
    ),
    "server beyond the agent": (
        [
            agent("docs-only", allow=["docs__*"]),
            server("wiki"),
            deployment("beyond", agent="docs-only", servers="wiki"),
        ],
        ("failure", f"{POD}[pillion.dev/servers]", "the Agent has none of its tools"),
    ),
    "no token for the audience": (
        [server("billing", key=None, pillion=_DIRECT), deployment("tokenless", servers="billing")],
        ("failure", f"{POD}[pillion.dev/workload-audiences]", "add billing"),
    ),
    "annotation on the deployment": (
        [deployment("misplaced", own={"servers": "docs"})],
        ("failure", "metadata.annotations[pillion.dev/servers]", f"move it to {POD}"),
    ),
    "host network": (
        [deployment("on-host", servers="docs", spec={"hostNetwork": True})],
        ("failure", "spec.template.spec", "get no sidecar"),
    ),
    "rule outside allow": (
        [server("ruled", allow=["search", "fetch"], rules=[_RULE])],
        ("failure", f"{POLICY}.rules[0].tools[0]", 'write "search"'),
    ),
    "deny for another server": (
        [server("tracker", deny=["trackr__delete_*"])],
        ("failure", f"{POLICY}.deny[0]", 'write "tracker__delete_*"'),
    ),
    "agent's rule for another server": (
        [agent("ruler", allow=["docs__*"], rules=[_RULE | {"tools": ["doc__search"]}])],
        ("failure", f"{POLICY}.rules[0].tools[0]", 'write "docs__search"'),
    ),
    "open server": (
        [server("open", key=None, readOnly=True)],
        ("warning", "spec.pillion", "go round readOnly"),
    ),
    "agent's policy on an open server": (
        [server("plain", key=None), agent("denier", allow=["plain__*"], deny=["plain__drop*"])],
        ("warning", POLICY, "MCP server plain gets no credential"),
    ),
    "open http tool": (
        [http_tool("limited", pillion={"limits": {"callsPerMinute": 1}})],
        ("warning", "spec.http.headers", "go round limits"),
    ),
    "agent with no tools": ([agent("empty")], ("warning", "spec.tools", "it has no tools")),
    "agent whose tools are all withheld": (
        [mcp_tool("remove", "docs", "delete_page"), agent("denied", "remove")],
        ("failure", "spec.tools", "it has no tools"),
    ),
    "query with no executor": ([query()], ("warning", "spec.target", "no workload runs")),
}
# Each needs the broker, for that field of the last object.
NEED_BROKER = [
    ([server("gated", approval=[{}])], f"{POLICY}.approval"),
    ([mcp_tool("held", "docs", "search", approval={"required": True})], "spec.approval"),
    ([agent("careful", allow=["docs__*"], approval=[{}])], f"{POLICY}.approval"),
    ([server("mine", key=None, pillion={"oauth": {"mode": "perUser"}})], "spec.pillion.oauth.mode"),
    ([deployment("executor", agents="*")], f"{POD}[pillion.dev/agents]"),
    ([query("waiting")], "spec"),
]


def about(findings, body):
    """The result, field and text of each finding on that object."""
    wanted = body["kind"], body["metadata"]["name"]
    return [
        (each["result"], each["field"], f"{each['message']}: {each['fix']}")
        for each in findings
        if each["object"] and (each["object"]["kind"], each["object"]["name"]) == wanted
    ]


def has(findings, body, result, field, words):
    return any((result, field) == each[:2] and words in each[2] for each in about(findings, body))
