"""Objects that the API server and `pillion render` must judge alike."""

from tests.controller.objects import agent, from_config_map, gated, override, resource, tool
from tests.support.kube.manifests import from_secret

URL = {"value": "http://127.0.0.1:1/mcp"}
KEY = from_secret("keys", "key")


def server(name="server", **spec):
    return resource("MCPServer", name, {"address": URL, **spec})


def running(name="server", spec=None, **run):
    return resource("MCPServer", name, {"pillion": {"run": run}, **(spec or {})})


def in_mode(mode, spec=None, **pillion):
    return server(
        f"mode-{mode.lower()}", pillion={"oauth": {"mode": mode}, **pillion}, **spec or {}
    )


def with_oauth(name="server", **oauth):
    return server(name, pillion={"oauth": oauth})


def exchanging(name="server", **exchange):
    return with_oauth(name, mode="exchange", clientID="a", exchange=exchange)


def header(value):
    return [{"name": "X-Key", "value": value}]


# Between them, these set every field.
VALID = [
    server(
        "everything",
        address={
            "valueFrom": {
                "serviceRef": {
                    "name": "docs",
                    "namespace": "default",
                    "port": "http",
                    "path": "mcp",
                }
            }
        },
        transport="sse",
        description="Documents",
        timeout="1.5s",
        toolCallTimeout="1h2m3s",
        pollInterval="0",
        headers=[*header({"valueFrom": KEY}), *header({"value": ""})],
        authorization={
            "tokenSecretRef": {"name": "tokens", "clientIDKey": "id"},
            "clientCredentials": {
                "clientID": "machine",
                "scopes": ["read"],
                "resource": "urn:docs",
                "tokenEndpoint": "https://127.0.0.1:1/token",
                "clientAuthentication": {
                    "privateKeyJWT": {
                        "secretKeyRef": {"name": "signing"},
                        "algorithm": "PS384",
                        "keyID": "one",
                    }
                },
            },
        },
        pillion={
            "retry": {"policy": "conservative"},
            "overrides": {"allow": ["*"], "require": ["Authorization"], "keep": ["api[key]"]},
            "sessions": "shared",
            "tls": {"ca": from_config_map("trust", "ca.crt")},
            "shareWith": ["team-a"],
            "oauth": {
                "issuer": "https://127.0.0.1:1",
                "mode": "shared",
                "scopes": [],
                "authorizationParams": {"prompt": "", "login_hint": "a"},
                "assumePKCE": True,
                "sendResource": False,
                "clientMetadataURL": "https://127.0.0.1:1/client.json",
                "clientSecretRef": {"name": "client", "key": "secret"},
            },
            "tools": {"allow": [], "deny": ["delete_*"], "readOnly": True, "pin": True},
            "limits": {"maxConcurrentCalls": 2, "callsPerMinute": 60},
            "audit": {"arguments": "digest"},
            "results": {"maxCharacters": 20_000},
        },
    ),
    server("numbered", address={"valueFrom": {"serviceRef": {"name": "docs", "port": 8080}}}),
    in_mode("perUser", {"headers": header({"value": "a"})}, tools={"alwaysListed": ["a*"]}),
    with_oauth("listed", mode="perUser", listingTokenRef={"name": "a", "key": "b"}),
    exchanging("by-default"),
    exchanging(
        "id-jag", flow="idJag", audience="a", subjectTokenType="jwt", idpClient={"clientID": "b"}
    ),
    with_oauth("as-pod", mode="workload", workload={"tokenEndpoint": "https://127.0.0.1:1/token"}),
    server("blank-fields", headers=None, pillion=None),
    running("from-npm", npm="@scope/server@1.2.3", args=["--flag", ""], placement="pod"),
    running("from-pypi", pypi="server[a,b]>=1,<2", env=[{"name": "A", "valueFrom": KEY}]),
    running("bare", command=["node", "server.js"], env=[{"name": "A", "value": ""}]),
    running(
        "from-image",
        image="localhost:5000/server:1",
        resources={"requests": {"cpu": 1}, "limits": {"memory": "1.5Gi"}},
        volumes=[
            {"mountPath": "/a", "persistentVolumeClaim": {"claimName": "a"}, "readOnly": True},
            {"mountPath": "/b", "secret": {"secretName": "b"}},
            {"mountPath": "/c", "configMap": {"name": "c"}},
            {"mountPath": "/d", "emptyDir": {"sizeLimit": "1Gi"}},
        ],
    ),
    tool("docs-search", "docs", namespace="platform"),
    gated(
        tool("docs-delete", "docs"),
        required=True,
        timeout="10m",
        onTimeout="reject",
        argumentMatches=[{"argument": "branch", "pattern": "^release/"}],
    ),
    resource("Tool", "weather", {"type": "http", "http": {"url": "https://127.0.0.1:1"}}),
    agent(
        "writer",
        "docs-search",
        {"type": "custom", "name": "weather", "description": "x", "functions": [{"name": "jq"}]},
        {"type": "mcp", "name": "a", "partial": {"name": "b", "parameters": [{"name": "c"}]}},
        {"type": "mcp", "name": "d", "approval": {"required": True, "timeout": "5m"}},
        prompt="Write.",
        description="A writer",
        modelRef={"name": "default"},
        parameters=[{"name": "tone", "value": "dry"}],
        executionEngine={"name": "engine"},
        outputSchema={"type": "object"},
        overrides=[
            override(
                {"A": KEY, "B": {"queryParameterRef": {"name": "token"}}},
                matchLabels={"a": "b"},
                matchExpressions=[{"key": "c", "operator": "Exists"}],
            ),
            {"resourceType": "model", "headers": []},
        ],
        mcpServers=[{"name": "memory", "url": "http://127.0.0.1:1/sse"}],
    ),
]

# Each with the field that its refusal must name.
INVALID = [
    (server(timeout="30"), "spec.timeout"),
    (server(timeout="0s"), "spec.timeout"),
    (server(timeout=30), "spec.timeout"),
    (server(toolCallTimeout="5 minutes"), "spec.toolCallTimeout"),
    (server(pollInterval="-1m"), "spec.pollInterval"),
    (server(pollInterval="1d"), "spec.pollInterval"),
    (server(transport="stdio"), "spec.transport"),
    (resource("MCPServer", "server", {}), "spec.address"),
    (server(address={}), "spec.address"),
    (server(address={**URL, "valueFrom": KEY}), "spec.address"),
    (server(address={"valueFrom": {}}), "spec.address.valueFrom"),
    (server(address={"valueFrom": KEY | from_config_map("a", "b")}), "spec.address.valueFrom"),
    (server(headers=header({})), "spec.headers[0].value"),
    (server(headers=header("text")), "spec.headers[0].value"),
    (
        server(headers=header({"valueFrom": {"secretKeyRef": {"name": "keys"}}})),
        "spec.headers[0].value.valueFrom.secretKeyRef.key",
    ),
    (
        server(headers=header({"valueFrom": {"serviceRef": {"name": "docs"}}})),
        "spec.headers[0].value.valueFrom.serviceRef",
    ),
    (server(headers=[{"name": "X Key", "value": {"value": "a"}}]), "spec.headers[0].name"),
    (server(pillion={"retry": {"policy": "never"}}), "spec.pillion.retry.policy"),
    (server(pillion={"sessions": "perclient"}), "spec.pillion.sessions"),
    (server(pillion={"limits": {"callsPerMinute": 0}}), "spec.pillion.limits.callsPerMinute"),
    (server(pillion={"tools": {"readonly": True}}), "spec.pillion.tools.readonly"),
    (server(pillion={"shareWith": ["*"]}), "spec.pillion.shareWith[0]"),
    (in_mode("peruser"), "spec.pillion.oauth.mode"),
    (
        in_mode("perUser", {"authorization": {"tokenSecretRef": {"name": "a"}}}),
        "spec.authorization",
    ),
    (
        in_mode("perUser", {"headers": [{"name": "authorization", "value": {"value": "a"}}]}),
        "spec.headers",
    ),
    (in_mode("perUser", overrides={"allow": ["Authorization"]}), "spec.pillion.overrides.allow"),
    (
        in_mode("perUser", overrides={"require": ["AUTHORIZATION"]}),
        "spec.pillion.overrides.require",
    ),
    (
        running(spec={"pillion": {"run": {"npm": "a"}, "oauth": {"mode": "perUser"}}}),
        "spec.pillion.oauth.mode",
    ),
    (
        with_oauth(authorizationParams={"Redirect_URI": "a"}),
        "spec.pillion.oauth.authorizationParams",
    ),
    (with_oauth(authorizationParams={"state ": "a"}), "spec.pillion.oauth.authorizationParams"),
    (server(pillion={"audit": {"arguments": "all"}}), "spec.pillion.audit.arguments"),
    (server(pillion={"results": {"maxCharacters": 0}}), "spec.pillion.results.maxCharacters"),
    (with_oauth(listingTokenRef={"name": "a", "key": "b"}), "spec.pillion.oauth.listingTokenRef"),
    (
        server(
            authorization={"clientCredentials": {"clientID": "a"}},
            pillion={"oauth": {"clientID": "b"}},
        ),
        "spec.pillion.oauth.clientID",
    ),
    (with_oauth(exchange={}), "spec.pillion.oauth.exchange"),
    (with_oauth(mode="perUser", workload={}), "spec.pillion.oauth.workload"),
    (with_oauth(clientAuthentication={}), "spec.pillion.oauth.clientAuthentication"),
    (with_oauth(mode="exchange"), "spec.pillion.oauth.clientID"),
    (exchanging(flow="onBehalfOf"), "spec.pillion.oauth.scopes"),
    (exchanging(flow="onBehalfOf", audience="a"), "spec.pillion.oauth.exchange.flow"),
    (exchanging(flow="idJag", idpClient={}), "spec.pillion.oauth.exchange.idpClient"),
    (exchanging(idpClient={"clientID": "a"}), "spec.pillion.oauth.exchange.idpClient"),
    (
        with_oauth(mode="workload", scopes=["a"], workload={"flow": "clientAssertion"}),
        "spec.pillion.oauth.clientID",
    ),
    (
        with_oauth(mode="workload", clientSecretRef={"name": "a", "key": "b"}),
        "spec.pillion.oauth.clientSecretRef",
    ),
    (
        with_oauth(mode="workload", workload={"flow": "direct", "tokenEndpoint": "https://a"}),
        "spec.pillion.oauth.workload.tokenEndpoint",
    ),
    (running(), "spec.pillion.run"),
    (running(npm="a", pypi="a"), "spec.pillion.run"),
    (running(npm="--call=sh"), "spec.pillion.run.npm"),
    (running(pypi="a b"), "spec.pillion.run.pypi"),
    (running(npm="a", args=["\0"]), "spec.pillion.run.args[0]"),
    (running(npm="a", env=[{"name": "A=B", "value": ""}]), "spec.pillion.run.env[0].name"),
    (
        running(npm="a", resources={"limits": {"cpu": "much"}}),
        "spec.pillion.run.resources.limits.cpu",
    ),
    (running(npm="a", volumes=[{"mountPath": "/a"}]), "spec.pillion.run.volumes[0]"),
    (running(image="a", placement="pod"), "spec.pillion.run.image"),
    (running(npm="a", placement="pod", volumes=[]), "spec.pillion.run.volumes"),
    (running(npm="a", placement="pod", resources={}), "spec.pillion.run.resources"),
    (
        running(spec={"pillion": {"run": {"npm": "a", "placement": "pod"}, "shareWith": ["b"]}}),
        "spec.pillion.shareWith",
    ),
    (running(npm="a", spec={"address": URL}), "spec.address"),
    (running(npm="a", spec={"transport": "sse"}), "spec.transport"),
    (running(npm="a", spec={"headers": header({"value": "a"})}), "spec.headers"),
    (
        running(npm="a", spec={"authorization": {"tokenSecretRef": {"name": "a"}}}),
        "spec.authorization",
    ),
    (resource("Tool", "tool", {"type": "mcp"}), "spec"),
    (gated(tool("tool", "docs"), onTimeout="allow"), "spec.approval.onTimeout"),
    (agent("agent", overrides=[{"resourceType": "MCPServer"}]), "spec.overrides[0].resourceType"),
    (agent("agent", {"type": "mcp"}), "spec.tools[0].name"),
    (agent("agent", overides=[]), "spec.overides"),
    (agent("agent", mcpServers=[{"name": "a", "url": "a/sse"}]), "spec.mcpServers[0].url"),
]
