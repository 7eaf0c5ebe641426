"""What the console makes of a cluster's objects."""

import random

import pytest

from pillion_cli.console import shared_views, wire
from pillion_cli.console.cluster import reach, sections
from pillion_cli.console.cluster.derived import Memo
from pillion_cli.files.manifests import Manifest
from pillion_controller.render import selections
from pillion_controller.render.offline import render_manifests
from pillion_core.conventions import API_VERSION
from pillion_kube.resources.kinds import key_of
from tests.support.kube import manifests


def resource(kind, name, namespace="team", **spec):
    metadata = {"name": name, "namespace": namespace, "uid": f"{namespace}-{name}"}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def server(name, namespace="team", **own):
    address = {"value": "http://127.0.0.1:1/mcp"}
    return resource("MCPServer", name, namespace, address=address, pillion=own)


def tool(name, server, namespace="team"):
    reference = {"name": server, "namespace": namespace}
    return resource("Tool", name, type="mcp", mcp={"mcpServerRef": reference, "toolName": name})


def by_key(*bodies):
    return {key_of(body): body for body in bodies}


def space(servers, tools=(), agents=(), imports=""):
    team = {"metadata": {"name": "team", "annotations": {"pillion.dev/import": imports}}}
    namespaces = by_key(team, {"metadata": {"name": "platform"}})
    return reach.spaces(namespaces, *(by_key(*each) for each in (servers, tools, agents)))["team"]


@pytest.mark.parametrize("seed", range(20))
def test_the_picture_gives_an_agent_the_servers_that_the_controller_renders(seed):
    chance = random.Random(seed)
    servers = [server(name) for name in ("db", "docs", "dns", "mail")]
    tools = [tool(f"{name}-get", name) for name in ("db", "docs", "dns", "mail")]
    listed = [{"type": "mcp", "name": it["metadata"]["name"]} for it in chance.sample(tools, 1)]
    allow = chance.sample(["d*", "mail__*", "docs__get", " db__* "], chance.randrange(3))
    agent = resource("Agent", "writer", tools=listed, pillion={"tools": {"allow": allow}})
    rendered = render_manifests([Manifest("file", body) for body in (*servers, *tools, agent)])
    drawn = space(servers, tools, [agent]).agents["writer"]
    assert tuple(sorted(drawn)) == selections.servers_of(rendered.config.agents[0])


def test_a_pod_reaches_what_its_flags_select_and_only_imports_that_are_shared():
    servers = [server("db"), server("docs"), server("private", "platform")]
    servers += (server(name, "platform", shareWith=["team"]) for name in ("db", "wiki"))
    agent = resource("Agent", "writer", tools=[{"type": "mcp", "name": "get"}])
    imports = "platform/wiki, platform/private, platform/absent"
    team = space(servers, [tool("get", "db", "platform")], [agent], imports)
    assert team.of_pod({}) == (True, [("platform", "wiki")])
    assert team.of_pod({"--servers": "docs,absent"}) == (False, [("team", "docs")])
    assert team.of_pod({"--agent": "writer"}) == (False, [("platform", "db")])
    assert team.of_pod({"--agents": "writer"}) == (False, [("platform", "db")])
    assert team.of_pod({"--agent": "absent"}) == team.of_pod({"--inline": "[]"}) == (False, [])


def test_a_server_that_runs_in_pods_is_reached_only_by_those_that_name_it():
    team = space([server("db"), server("files", run={"placement": "pod"})])
    assert team.of_pod({}) == (False, [("team", "db")])
    assert team.of_pod({"--run": "files"}) == (True, [])


def test_a_servers_settings_hold_no_key():
    url = "https://me:K3Y@host.test:8443/api/v1/s/K3Y/mcp?key=K3Y#K3Y"
    remote = manifests.mcp_server("db", url=url, headers={"X-Api-Key": "K3Y"})
    remote["spec"]["address"]["value"] = url.replace("me:K3Y@", "")
    remote["status"] = {"resolvedAddress": url}
    stdio = manifests.stdio_server("db", npm="db@1.0.0", args=["--key=K3Y"], env={"KEY": "K3Y"})
    shown = {fact.label: fact.value for fact in shared_views.facts(remote)}
    assert shown["Address"] == "https://host.test:8443/api/v1/s/.../mcp?..."
    assert shown["Headers"] == "X-Api-Key"
    assert shared_views.facts(stdio)
    assert "K3Y" not in f"{shown}{shared_views.facts(stdio)}"


def test_the_live_summary_of_a_large_cluster_holds_no_definitions_and_is_made_once():
    servers, tools = by_key(*(server(f"server-{n}") for n in range(1000))), {}
    for n in range(5000):
        body = tool(f"tool-{n}", f"server-{n % 1000}")
        body["metadata"]["ownerReferences"] = [{"uid": f"team-server-{n % 1000}"}]
        body["spec"]["description"] = "x" * 1000
        tools[key_of(body)] = body
    owned, summary = sections.owned_tools(tools), Memo(sections.servers)
    first = summary(servers, owned)
    assert sum(len(each.tool_names) for each in first) == 5000
    assert len(wire.encode(first)) < 400_000
    assert summary(servers, owned) is summary(dict(servers), owned) is first
