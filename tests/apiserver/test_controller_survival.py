"""The controller through faults: its own, the API server's and MCP servers'."""

import json
import random
import signal
import socket
import time

import pytest

from tests.apiserver.controller import (
    Controller,
    rendered,
    tool_names,
    wait_for_config,
    wait_for_reason,
)
from tests.controller.objects import agent, tool
from tests.controller.tool_server import ToolServer
from tests.support.kube.helm import SYSTEM, template
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import from_secret, mcp_server, secret
from tests.support.processes import free_port
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def docs():
    # The API server stores these numbers and nulls in another form than it is given them.
    schema = {"type": "object", "maximum": 2**64, "minimum": 1.0, "default": None, "x": [None, {}]}
    schema["exclusiveMinimum"] = -0.0
    with ToolServer("get_page") as server:
        server.offered["search"] = {"inputSchema": schema, "description": "<\u2028\U0001f50e>"}
        yield server


def keyed(name, server, **spec):
    return mcp_server(name, url=server.url, headers={"X-Key": from_secret("keys", "key")}, **spec)


def rotate(namespace, key):
    namespace.apply(secret("keys", {"key": key}))
    wait_for_config(namespace, lambda it: key in str(it["servers"].get("docs")))


def grant_role(namespace, user):
    """Gives the chart's Role in one namespace to another's default ServiceAccount."""
    for role in template({"namespaces": [namespace.namespace]}, "--skip-tests"):
        if role["metadata"].get("namespace") == namespace.namespace:
            for subject in role.get("subjects", []):
                subject.update(name="default", namespace=user.namespace)
            assert role["kind"] in ("Role", "RoleBinding")
            namespace.apply(role)


def holder(kubectl):
    return kubectl.within(SYSTEM).get("lease", "pillion-controller")["spec"]["holderIdentity"]


@pytest.mark.long
def test_a_listed_namespace_without_its_role_holds_up_no_other(cluster, new_namespace):
    served, late = new_namespace(), new_namespace()
    grant_role(served, served)
    flags = [f"--namespace={name}" for name in ("deleted", late.namespace, served.namespace)]
    with Controller(cluster.kubeconfig_for(served.namespace, "default"), *flags):
        wait_until(lambda: rendered(served), "the config")
        assert rendered(late) is None
        grant_role(late, served)
        wait_until(lambda: rendered(late), "the late config")


def test_with_only_roles_it_serves_the_listed_namespaces_and_at_rest_writes_nothing(
    cluster, new_namespace, docs
):
    listed, other = new_namespace(inject=None), new_namespace()
    grant_role(listed, listed)
    start = [cluster.kubeconfig_for(listed.namespace, "default"), f"--namespace={listed.namespace}"]
    outside = mcp_server("outside")
    outside["spec"]["address"]["valueFrom"]["serviceRef"]["namespace"] = other.namespace
    closed = mcp_server("closed", url=f"http://127.0.0.1:{free_port()}/mcp", pollInterval="1s")
    listed.apply(keyed("docs", docs, pollInterval="1s"), closed, outside, tool("mine", "docs"))
    listed.apply(agent("reader", "docs-search"))
    other.apply(mcp_server("docs", url=docs.url))

    with Controller(*start) as first:
        listed("label", "namespace", listed.namespace, "pillion.dev/inject=enabled")
        rotate(listed, "first")
        wait_for_reason(listed, "mcpserver", "docs", "ToolsDiscovered")
        wait_for_reason(listed, "mcpserver", "closed", "ClientCreationFailed")
        wait_for_reason(listed, "agent", "reader", "Available")
        refused = wait_for_reason(listed, "mcpserver", "outside", "AddressResolutionFailed")
        assert "not allowed to read" in condition(refused, "Available")["message"]
        assert first.metric("mcpservers", available="True") == 1
        assert first.metric("watch_errors_total") == 0
    assert rendered(other) is None
    assert "status" not in other.get("mcpserver", "docs")

    with Controller(*start) as second:
        second.wait_for_probes(4)
        assert second.metric("api_writes_total") == 0
        assert second.fetch("/healthz")[0] == 200


@pytest.mark.long
def test_a_hundred_hanging_servers_delay_nothing(controller_kubeconfig, namespace, docs):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=500) as silent,
        Controller(controller_kubeconfig, f"--namespace={namespace.namespace}") as controller,
    ):
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"
        hanging = [mcp_server(f"hangs-{number}", url=url, timeout="1h") for number in range(100)]
        namespace("create", "-f", "-", input="".join(map(json.dumps, hanging)))
        namespace.apply(keyed("docs", docs))
        rotate(namespace, "first")
        wait_for_reason(namespace, "mcpserver", "docs", "ToolsDiscovered")
        waiting = wait_for_reason(namespace, "mcpserver", "hangs-0", "Initializing")
        assert condition(waiting, "Discovering")["reason"] == "Starting"

        # An edit does not wait for the probe that hangs, and nor does a shutdown.
        namespace.patch("mcpserver", "hangs-0", {"spec": {"address": {"value": docs.url}}})
        wait_for_reason(namespace, "mcpserver", "hangs-0", "ToolsDiscovered")
        controller.popen.terminate()
        assert controller.popen.wait(60) == 0


@pytest.mark.long
def test_it_catches_up_after_the_api_server_restarts_and_its_watches_expire(
    cluster, controller_kubeconfig, namespace, docs
):
    namespace.apply(keyed("docs", docs), keyed("old", docs))
    with Controller(controller_kubeconfig, pod="only") as controller:
        rotate(namespace, "first")
        wait_for_reason(namespace, "mcpserver", "old", "ToolsDiscovered")
        # A restarted API server has no history, so what happens now can only be found by a list.
        controller.popen.send_signal(signal.SIGSTOP)
        cluster.restart_apiserver()
        namespace("delete", "mcpserver", "old")
        namespace.apply(secret("keys", {"key": "second"}), keyed("new", docs))
        controller.popen.send_signal(signal.SIGCONT)

        config = wait_for_config(namespace, lambda it: "second" in str(it["servers"].get("new")))
        wait_for_config(namespace, lambda it: it["servers"].keys() == {"docs", "new"})
        assert config["servers"]["docs"]["headers"] == {"X-Key": "second"}
        wait_for_reason(namespace, "mcpserver", "new", "ToolsDiscovered")
        rotate(namespace, "third")
        controller.popen.terminate()
        assert controller.popen.wait(60) == 0
        assert "watch expired" in controller.output or "lost the Lease" in controller.output


@pytest.mark.parametrize(
    "ending", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.long)]
)
def test_one_replica_writes_and_the_other_takes_over(
    controller_kubeconfig, namespace, docs, ending
):
    namespace.apply(keyed("docs", docs))
    with (
        Controller(controller_kubeconfig, pod="a") as first,
        Controller(controller_kubeconfig, pod="b") as second,
    ):
        rotate(namespace, "first")
        assert holder(namespace) == "a"
        assert (first.metric("leader"), second.metric("leader")) == (1, 0)
        assert second.metric("api_writes_total") == 0

        first.popen.send_signal(ending)
        first.popen.wait()
        assert (holder(namespace) == "a") == (ending == signal.SIGKILL)
        rotate(namespace, "second")
        assert holder(namespace) == "b"
        second.popen.terminate()
        second.popen.wait()


@pytest.mark.long
def test_it_stops_writing_while_the_api_server_is_away_and_leads_again(
    cluster, controller_kubeconfig, namespace, docs
):
    namespace.apply(keyed("docs", docs))
    with Controller(controller_kubeconfig, pod="only") as controller:
        rotate(namespace, "first")
        cluster.stop_apiserver()
        try:
            wait_until(lambda: controller.metric("leader") == 0, "it to give up the Lease")
            assert controller.fetch("/healthz")[0] == 200
        finally:
            cluster.start_apiserver()
        rotate(namespace, "second")
        controller.popen.terminate()
        assert controller.popen.wait(60) == 0


@pytest.mark.long
def test_it_converges_after_being_killed_in_the_middle_of_its_work(
    controller_kubeconfig, new_namespace, docs
):
    team, former = new_namespace(), new_namespace()
    start = [controller_kubeconfig, *(f"--namespace={it.namespace}" for it in (team, former))]
    kills, moments, names = 12, random.Random(4), []
    for round in range(kills):
        added = [f"s{round}-{number}" for number in range(5)]
        team.apply(secret("keys", {"key": f"key-{round}"}), *(keyed(name, docs) for name in added))
        names += added
        with Controller(*start):
            # Not a wait for anything: it picks the moment of the kill.
            time.sleep(moments.uniform(0, 0.3))
            wait_for_config(former, bool)

    team("delete", "mcpserver", names.pop(0))
    former("label", "namespace", former.namespace, "pillion.dev/inject-")
    with Controller(*start) as controller:
        expected = sorted(f"{name}-{each}" for name in names for each in ("get-page", "search"))
        wait_until(lambda: tool_names(team) == expected, "exactly the Tools", interval=0.2)
        wait_until(lambda: controller.metric("mcpservers", available="True") == len(names))
        servers = wait_for_config(team, lambda it: it["servers"].keys() == set(names))["servers"]
        assert {each["headers"]["X-Key"] for each in servers.values()} == {f"key-{kills - 1}"}
        wait_until(lambda: rendered(former) is None, "the unlabelled namespace's config to go")
