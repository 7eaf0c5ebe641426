"""Changes to resources, as running pods see them. The tests share one namespace and its pods.

The server answers with the key that it was sent, so the keys are too short to be redacted.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.apiserver.controller import wait_for_reason
from tests.controller.objects import agent, core, from_config_map, override, with_address
from tests.controller.tool_server import ToolServer
from tests.support.kube.agent import use_tools
from tests.support.kube.manifests import agent_pod, from_secret, mcp_server, secret
from tests.support.waiting import wait_until

# Without the nudge a change takes a minute or more, so this is no test of speed but of the nudge.
BEFORE_THE_KUBELETS_OWN_SYNC = 40
# The plain JSON routes, since the SDK takes seconds to import.
POST = """
import http.client, json, sys
connection = http.client.HTTPConnection("127.0.0.1", 7411)
connection.request("POST", sys.argv[1], sys.argv[2], {"Content-Type": "application/json"})
print(connection.getresponse().read().decode())
"""


def tools(team, pod="agent", route="/mcp"):
    listing = team.python(pod, POST, f"{route}/tools/list", "{}")
    return {tool["name"] for tool in listing.get("tools", [])}


def call(team, name, pod="agent", route="/mcp"):
    request = json.dumps({"name": name, "arguments": {}})
    return team.python(pod, POST, f"{route}/tools/call", request)["content"][0]["text"]


def soon(condition, what):
    wait_until(condition, what, BEFORE_THE_KUBELETS_OWN_SYNC, interval=0.1)


def keyed(name, server, source="keys", **spec):
    return mcp_server(name, url=server.url, headers={"X-Key": from_secret(source, "key")}, **spec)


@pytest.fixture(scope="module")
def docs(cluster):
    with ToolServer("search", "hold", host=cluster.address) as server:
        yield server


@pytest.fixture(scope="module")
def team(new_module_namespace, docs):
    team = new_module_namespace()
    team.apply(secret("keys", {"key": "all"}), keyed("docs", docs))
    team.apply(agent_pod(), agent_pod("bound", annotations={"pillion.dev/agent": "reader"}))
    team.wait_ready("agent", "bound")
    wait_for_reason(team, "mcpserver", "docs", "ToolsDiscovered")
    yield team
    statuses = [pod["status"]["initContainerStatuses"][0] for pod in team.items("pods")]
    assert {status["restartCount"] for status in statuses} == {0}


def test_a_key_is_rotated_and_withdrawn_while_a_call_is_in_flight(team, docs):
    team.apply(secret("rotating", {"key": "one"}), keyed("added", docs, "rotating"))
    soon(lambda: call(team, "added__search") == "one", "the added server")
    with ThreadPoolExecutor() as pool:
        try:
            in_flight = pool.submit(call, team, "added__hold")
            wait_until(docs.holding.is_set, "the call to arrive")
            team.apply(secret("rotating", {"key": "two"}))
            soon(lambda: call(team, "added__search") == "two", "the rotated key")
            team("delete", "secret", "rotating")
            soon(lambda: "added__search" not in tools(team), "the key to be withdrawn")
        finally:
            docs.may_finish.set()
        assert in_flight.result() == "one"


def test_an_edited_service_or_config_map_and_a_deleted_server_reach_the_pod(cluster, team, docs):
    def service(port):
        return core("Service", "front", spec={"ports": [{"name": "http", "port": port}]})

    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "front", "labels": {"kubernetes.io/service-name": "front"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [cluster.address]}],
        "ports": [{"name": "http", "port": docs.port}],
    }
    server = mcp_server("front", headers={"X-Key": from_config_map("settings", "key")})
    team.apply(service(80), endpoints, core("ConfigMap", "settings", data={"key": "a"}), server)
    soon(lambda: call(team, "front__search") == "a", "the server behind the Service")
    team.apply(core("ConfigMap", "settings", data={"key": "b"}))
    soon(lambda: call(team, "front__search") == "b", "the edited ConfigMap")

    team("replace", "-f", "-", input=json.dumps(service(81)))
    host = f"front.{team.namespace}.svc:81"
    team.wait_for("mcpserver", "front", lambda it: host in it["status"]["resolvedAddress"])
    soon(lambda: call(team, "front__search") == "b" and docs.called_host == host, "the new port")
    team("delete", "mcpserver", "front")
    soon(lambda: "front__search" not in tools(team), "the server to go")


def test_a_bound_pod_has_exactly_its_agents_tools_on_every_route(team, docs):
    assert tools(team, "bound") == set()
    own = [override({"x-key": from_secret("own", "key")})]
    inline = [{"name": "memory", "url": docs.url}]
    reader = agent("reader", "docs-search", overrides=own, mcpServers=inline)
    team.apply(secret("own", {"key": "its"}), reader)
    expected = ["docs__search", "memory__hold", "memory__search"]
    soon(lambda: tools(team, "bound") == set(expected), "the Agent's tools")

    seen = use_tools(team, "bound", ("docs__search", {}), ("memory__search", {}))
    assert seen["tools"] == expected
    assert [result["text"] for result in seen["results"]] == ["its", "no key"]
    assert call(team, "docs__search") == "all"
    assert tools(team, "bound", "/servers/docs/sse") == {"search"}
    assert "unknown tool" in call(team, "docs__hold", "bound").lower()
    assert "unknown tool" in call(team, "hold", "bound", "/servers/docs/mcp").lower()


def test_a_shared_server_is_used_with_its_owners_key_until_the_share_ends(
    team, new_namespace, docs
):
    owner = new_namespace(inject=None)
    server = keyed("notion", docs, pillion={"shareWith": [team.namespace]})
    owner.apply(
        secret("keys", {"key": "own", "url": docs.url}),
        with_address(server, from_secret("keys", "url")),
    )
    team("annotate", "namespace", team.namespace, f"pillion.dev/import={owner.namespace}/notion")
    soon(lambda: call(team, "notion__search") == "own", "the imported server")
    owner.patch("mcpserver", "notion", {"spec": {"pillion": {"shareWith": []}}})
    soon(lambda: "notion__search" not in tools(team), "the share to end")


def test_old_and_new_pods_work_while_no_controller_runs(chart, team):
    system, controller = chart.kubectl, "deployment/pillion-controller"
    replicas = system.get("deployment", "pillion-controller")["spec"]["replicas"]
    system("scale", controller, "--replicas=0")
    try:
        selector = "--selector=app.kubernetes.io/component=controller"
        wait_until(lambda: not system.items("pods", selector), "no controller", interval=0.3)
        team.apply(agent_pod("late"))
        team.wait_ready("late")
        assert [call(team, "docs__search", pod) for pod in ("agent", "late")] == ["all"] * 2
        team.apply(secret("keys", {"key": "new"}))
    finally:
        system("scale", controller, f"--replicas={replicas}")
        system("rollout", "status", controller, "--timeout=2m")
    soon(lambda: call(team, "docs__search", "late") == "new", "the missed change")


@pytest.mark.long
def test_an_unlabelled_namespace_stays_current_until_its_pods_are_gone(new_namespace, docs):
    team = new_namespace()
    team.apply(secret("keys", {"key": "one"}), keyed("docs", docs), agent_pod())
    team.wait_ready("agent")
    team("label", "namespace", team.namespace, "pillion.dev/inject-")
    team.apply(secret("keys", {"key": "two"}))
    soon(lambda: call(team, "docs__search") == "two", "the rotated key")
    team("delete", "pod", "agent", "--wait=false")
    wait_until(lambda: not team.get("secret", "pillion-config"), "the config to go", interval=0.3)
