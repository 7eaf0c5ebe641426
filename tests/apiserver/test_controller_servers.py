"""An MCPServer's status, Events and Tools."""

import json

import pytest

from tests.apiserver.controller import (
    Controller,
    event_reasons,
    rendered,
    tool_names,
    wait_for_config,
    wait_for_reason,
)
from tests.controller.objects import agent, core, from_config_map, resource, tool, with_address
from tests.controller.tool_server import ToolServer
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import from_secret, mcp_server, secret
from tests.support.processes import free_port
from tests.support.waiting import wait_until

KEY = "key-41c7e0-not-for-logs"


@pytest.fixture(scope="module", autouse=True)
def controller(controller_kubeconfig):
    with Controller(controller_kubeconfig, "--log-level=debug") as started:
        yield started
        assert KEY not in started.output
        assert '"level":"error"' not in started.output


@pytest.fixture
def docs():
    with ToolServer("search", "get_page") as server:
        yield server


def polled(server, name="docs", **spec):
    return mcp_server(name, url=server.url, pollInterval="1s", **spec)


def wait_for_tools(namespace, *names):
    wait_until(lambda: tool_names(namespace) == sorted(names), f"Tools {names}", interval=0.2)


def test_a_server_is_probed_with_every_form_of_header(namespace, docs):
    absent = {"secretKeyRef": {"name": "absent", "key": "key", "optional": True}}
    headers = {
        "X-Plain": "plain",
        "X-Key": from_secret("keys", "key"),
        "X-Team": from_config_map("settings", "team"),
        "X-Optional": absent,
    }
    namespace.apply(
        secret("keys", {"key": f"{KEY}\n", "url": f"{docs.url}?key={KEY}"}),
        core("ConfigMap", "settings", data={"team": "blue", "url": docs.url}),
        with_address(mcp_server("docs", headers=headers), from_config_map("settings", "url")),
        with_address(mcp_server("hidden", headers=headers), from_secret("keys", "url")),
    )
    found = wait_for_reason(namespace, "mcpserver", "docs", "ToolsDiscovered")
    assert (found["status"]["resolvedAddress"], found["status"]["toolCount"]) == (docs.url, 2)
    assert condition(found, "Available")["message"] == "Discovered 2 tools"
    assert condition(found, "Discovering")["reason"] == "DiscoveryComplete"
    sent = {name: value for name, value in docs.seen_headers.items() if name.startswith("x-")}
    assert sent == {"x-plain": "plain", "x-key": KEY, "x-team": "blue"}

    hidden = wait_for_reason(namespace, "mcpserver", "hidden", "ToolsDiscovered")
    assert hidden["status"]["resolvedAddress"] == "<redacted>"
    assert KEY not in namespace("get", "mcpservers,tools,events", "-ojson")
    header, row, _ = (line.split() for line in namespace("get", "mcpservers").splitlines())
    assert header == ["NAME", "AVAILABLE", "DISCOVERING", "TOOLS", "AUTH", "AGE"]
    assert row[:4] == ["docs", "True", "False", "2"]


def test_each_failure_names_its_cause_and_blocks_no_other_server(namespace, docs):
    token = core("Secret", "token", type="kubernetes.io/service-account-token")
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}

    def keyed(name, source):
        return mcp_server(name, url=docs.url, headers={"X-Key": source})

    cases = [
        (mcp_server("no-service"), "AddressResolutionFailed", 'Service "no-service" is not in'),
        (mcp_server("no-url", url="docs/mcp"), "AddressResolutionFailed", "full URL"),
        (keyed("no-key", from_secret("keys", "api-key")), "ClientCreationFailed", "it has: key"),
        (keyed("two-lines", from_secret("keys", "key")), "ClientCreationFailed", "line break"),
        (keyed("token", from_secret("token", "token")), "ClientCreationFailed", "ServiceAccount"),
        (
            keyed("own", from_secret("pillion-config", "config.json")),
            "ClientCreationFailed",
            "own config",
        ),
        (
            mcp_server("closed", url=f"http://127.0.0.1:{free_port()}/mcp"),
            "ClientCreationFailed",
            "refused",
        ),
        (mcp_server("fine", url=docs.url), "ToolsDiscovered", "2 tools"),
    ]
    namespace.apply(token, secret("keys", {"key": f"{KEY}\nmore"}), *(case[0] for case in cases))
    for manifest, reason, cause in cases:
        found = wait_for_reason(namespace, "mcpserver", manifest["metadata"]["name"], reason)
        assert cause in condition(found, "Available")["message"]
        assert condition(found, "Discovering")["status"] == "False"
    servers = wait_for_config(namespace, lambda it: len(it["servers"]) == len(cases))["servers"]
    assert {name for name in servers if "withheld" not in servers[name]} == {"closed", "fine"}
    assert KEY not in namespace("get", "mcpservers,events", "-ojson") + json.dumps(servers)


def test_tools_follow_the_list_survive_outages_and_go_with_their_server(namespace, docs):
    schema = {"type": "object", "properties": {"page": {"type": "integer"}}}
    hints = {"title": "Get", "readOnlyHint": True}
    docs.offered["get_page"] = {"description": "Gets.", "inputSchema": schema, "annotations": hints}
    namespace.apply(polled(docs))
    wait_for_reason(namespace, "mcpserver", "docs", "ToolsDiscovered")
    made = namespace.get("tool", "docs-get-page")
    reference = {"name": "docs", "namespace": namespace.namespace}
    assert made["spec"] == {
        "type": "mcp",
        "mcp": {"mcpServerRef": reference, "toolName": "get_page"},
        **docs.offered["get_page"],
    }
    assert made["metadata"]["labels"] == {"mcp/server": "docs"}
    assert made["metadata"]["ownerReferences"][0]["name"] == "docs"
    assert made["status"] == {"state": "Ready"}

    docs.offered = {"get_page": {"description": "Changed."}, "add": {}}
    wait_for_tools(namespace, "docs-add", "docs-get-page")
    namespace.wait_for("tool", "docs-get-page", lambda it: it["spec"]["description"] == "Changed.")
    namespace("delete", "tool", "docs-add")
    namespace.wait_for("tool", "docs-add")

    docs.refusal = 503
    down = wait_for_reason(namespace, "mcpserver", "docs", "ClientCreationFailed")
    assert "text-from-the-server" not in json.dumps(down)
    docs.offered, docs.refusal = None, None
    broken = wait_for_reason(namespace, "mcpserver", "docs", "ToolListingFailed")
    assert condition(broken, "Discovering")["reason"] == "ServerConnectedAndToolListingFailed"
    assert namespace.get("tool", "docs-get-page")["metadata"]["uid"] == made["metadata"]["uid"]
    assert rendered(namespace)["servers"]["docs"]["url"] == docs.url

    reasons = ["ToolsDiscovered", "ClientCreationFailed", "ToolListingFailed"]
    wait_until(lambda: event_reasons(namespace, "docs") == reasons, "one Event per transition")
    namespace("delete", "mcpserver", "docs")
    wait_for_tools(namespace)


def test_a_users_tool_is_never_overwritten_and_a_name_never_changes_hands(namespace, docs):
    mine = tool("docs-search", "elsewhere", "mine")
    namespace.apply(mine, resource("Tool", "web", {"type": "team"}))
    namespace.wait_for("tool", "docs-search", lambda it: "status" in it)
    namespace.apply(polled(docs))
    wait_for_reason(namespace, "mcpserver", "docs", "ToolsDiscovered")
    docs.offered = {"get-page": {}, **docs.offered}
    namespace.wait_for("mcpserver", "docs", lambda it: it["status"]["toolCount"] == 3)

    tools = {each["metadata"]["name"]: each for each in namespace.items("tools")}
    assert tools["docs-search"]["spec"] == mine["spec"]
    assert tools["docs-search"]["status"]["state"] == "ServerNotFound"
    assert tools["web"]["status"]["state"] == "Unsupported"
    assert tools["docs-get-page"]["spec"]["mcp"]["toolName"] == "get_page"
    assert len(tools) == 5


def test_a_tool_that_cannot_be_written_is_reported_and_the_rest_are_made(namespace, docs):
    docs.offered["x" * 2000] = {}
    namespace.apply(polled(docs))
    found = wait_for_reason(namespace, "mcpserver", "docs", "ToolCreationFailed")
    assert "name of over 1024 characters" in condition(found, "Available")["message"]
    assert tool_names(namespace) == ["docs-get-page", "docs-search"]


def test_an_object_nested_beyond_pythons_reach_stops_nothing(namespace):
    manifest = json.dumps(agent("deep", outputSchema={"a": "DEEP"}))
    text = manifest.replace('"DEEP"', "[" * 3000 + "]" * 3000)
    path = f"/apis/ark.mckinsey.com/v1alpha1/namespaces/{namespace.namespace}/agents"
    namespace("create", "--raw", path, "-f", "-", input=text)
    wait_for_config(namespace, lambda config: "deep" in config["agents"])
    namespace("delete", "--raw", f"{path}/deep")
