"""The console on a real API server: live, and in agreement with the commands."""

import json
import re
import signal

import httpx2
import pytest

from pillion_cli.console.cluster import mirror
from pillion_core.conventions import API_VERSION
from pillion_core.mcp.digest import digest
from pillion_kube.client.api import Kube, KubeError
from tests.apiserver.controller import Controller
from tests.apiserver.test_cli import Pinned, tool
from tests.cli.invoking import data, invoke
from tests.console.client import Client, on_cluster
from tests.controller.oauth.remote import Remote
from tests.controller.oauth.world import TOKENS
from tests.support.kube import manifests
from tests.support.processes import PILLION, Process, free_port
from tests.support.waiting import wait_until


def test_objects_appear_live_as_the_commands_show_them_and_with_no_key(namespace):
    here = namespace.namespace
    query = {"apiVersion": API_VERSION, "kind": "Query", "metadata": {"name": "ask"}}
    query["spec"] = {"input": "Two\nlines", "target": {"type": "agent", "name": "writer"}}
    agent = {"apiVersion": API_VERSION, "kind": "Agent", "metadata": {"name": "writer"}}
    agent["spec"] = {"pillion": {"tools": {"allow": ["db__*"]}}}
    with on_cluster(here) as console, console.live() as events:
        console.section("servers", lambda found: found == [])
        namespace.apply(
            manifests.mcp_server("db", url="http://127.0.0.1:1/?k=K3Y", headers={"Key": "K3Y"}),
            manifests.agent_pod(env={"KEY": "K3Y"}),
            *(agent, query),
        )
        (server,) = next(event["servers"] for event in events if event.get("servers"))
        (pod,), status = console.section("pods"), data("status", "-n", here)
        assert server["message"] == status["servers"][0]["message"]
        assert (pod["sidecar"], pod["detail"]) == ("missing", status["pods"][0]["detail"])
        assert console.section("agents")[0]["servers"] == [f"{here}/db"]
        assert console.section("queries")[0]["input"] == "Two lines"
        assert console.read(f"queries/{here}/ask")["input"] == "Two\nlines"
        assert console.read(f"servers/{here}/db")["facts"]
        assert [each["kind"] for each in console.section("notices")] == ["stale"]

        console.section("findings", lambda found: not found["isRunning"])
        console.act("check")
        shown = console.section("findings", lambda found: not found["isRunning"])["findings"]
        results = [(each["check"], each["result"]) for each in shown]
        checked = json.loads(invoke("check", "-n", here, "-o", "json").stdout)["checks"]
        assert results == [(each["check"], each["result"]) for each in checked]

        assert "only namespace" in console.read("servers/default/db", 404)["error"]
        namespace("delete", "mcpserver", "db")
        console.section("servers", lambda found: found == [])
        console.read(f"servers/{here}/db", 404)
        assert "K3Y" not in console.received


def test_only_the_pinned_change_that_was_shown_is_accepted(namespace):
    docs, path = Pinned(namespace), f"servers/{namespace.namespace}/docs/changes"
    docs.lists(tool("First."))
    docs.lists(tool("Shown."))
    with on_cluster(None) as console:
        (shown,) = console.read(path)
        assert '+   "description": "Shown.",' in shown["lines"]
        docs.lists(tool("Swapped."))
        assert "nothing was accepted" in console.act(path, 409, **shown)["error"]
        assert docs.record.approved == {"search": digest(tool("First."))}
        console.act(path, **console.read(path)[0])
        assert docs.record.approved == {"search": digest(tool("Swapped."))}
        assert console.read(path) == []


def test_an_outage_is_told_and_what_was_missed_is_caught_up(namespace, monkeypatch):
    def cut(*arguments, **options):
        raise KubeError("cannot reach the cluster")

    def is_told(notices):
        return any(each["kind"] == "disconnected" for each in notices)

    namespace.apply(manifests.mcp_server("before"))
    monkeypatch.setattr(mirror, "RETRY_SECONDS", 0.2)
    with monkeypatch.context() as outage:
        outage.setattr(Kube, "watch", cut)
        with on_cluster(namespace.namespace) as console:
            console.section("servers")
            outage.setattr(Kube, "pages", cut)
            console.section("notices", is_told)
            assert console.section("servers")[0]["name"] == "before"
            namespace("delete", "mcpserver", "before")
            outage.undo()
            console.section("servers", lambda found: found == [])
            console.section("notices", lambda found: not is_told(found))


@pytest.mark.long
def test_the_command_logs_a_server_in_and_shows_no_token(namespace, controller_kubeconfig):
    here, port = namespace.namespace, free_port()
    path = f"servers/{here}/notes/login"
    with (
        Remote().running() as remote,
        Controller(controller_kubeconfig, f"--namespace={here}"),
        Process(*PILLION, "console", "-n", here, "--no-open", "--port", port) as command,
        Client(wait_until(lambda: re.search(r"http://\S+/\n", command.output))[0][:-1]) as console,
    ):
        namespace.apply(manifests.mcp_server("notes", url=remote.url, authorization=TOKENS))
        (server,) = console.section("servers", lambda it: it and it[0]["auth"] == "Required")
        assert server["canLogIn"]
        url = console.act(path)["url"]
        assert console.act(path)["url"] == url
        assert "Logged in" in httpx2.get(url, follow_redirects=True, timeout=90).text
        wait_until(lambda: console.read(path)["state"] == "authorized")
        console.section("servers", lambda it: it[0]["health"] == "ok" and it[0]["toolNames"])
        assert console.read(f"servers/{here}/notes")["tools"]
        with console.live() as events:
            next(events)
            command.popen.send_signal(signal.SIGTERM)
            assert command.popen.wait(30) == 0
        assert len(command.output.splitlines()) == 2
    for token in remote.authority.tokens:
        assert token.access not in console.received
        assert token.refresh not in console.received
