"""Pins, gates and policy patterns, against the real controller."""

import asyncio
import contextlib
import os
import pty
import subprocess

import pytest

from tests.apiserver.controller import (
    Controller,
    event_reasons,
    rendered,
    tool_names,
    wait_for_config,
    wait_for_reason,
)
from tests.cli.invoking import data, invoke
from tests.controller.objects import MALFORMED_TOOLS, agent, gated, tool
from tests.controller.tool_server import ToolServer
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import mcp_server
from tests.support.processes import PILLION
from tests.support.scripted import Scripted
from tests.support.waiting import wait_until


@pytest.fixture
def docs():
    with ToolServer("search", "fetch") as server:
        yield server


def pinned(docs, **more):
    pillion = {"tools": {"pin": True}, **more}
    return mcp_server("docs", url=docs.url, pollInterval="1s", pillion=pillion)


def pins(config):
    return config["servers"].get("docs", {}).get("tools", {}).get("pins")


def wait_for_states(namespace, **states):
    def found():
        tools = namespace.items("tools")
        return {t["spec"]["mcp"]["toolName"]: t.get("status", {}).get("state") for t in tools}

    wait_until(lambda: found() == states, f"the states {states}", interval=0.2)


@pytest.mark.long
def test_approvals_outlive_everything_but_their_config_map(namespace, docs, controller_kubeconfig):
    with Controller(controller_kubeconfig):
        docs.refusal = 503
        namespace.apply(pinned(docs))
        wait_for_reason(namespace, "mcpserver", "docs", "ClientCreationFailed")
        assert pins(wait_for_config(namespace, lambda config: config["servers"])) == {}
        docs.refusal = None
        first = pins(wait_for_config(namespace, pins))
        assert first.keys() == {"search", "fetch"}

        del docs.offered["fetch"]
        wait_until(lambda: tool_names(namespace) == ["docs-search"], interval=0.2)
        docs.offered = {"search": {}, "fetch": {"description": "Back, and changed."}}
        wait_for_states(namespace, search="Ready", fetch="PendingApproval")
        wait_until(lambda: "ToolDefinitionChanged" in event_reasons(namespace, "docs"))

    # While no controller runs, everything else is deleted and the server adds a tool.
    namespace("delete", "mcpservers,tools", "--all")
    namespace("delete", "secret", "pillion-config")
    namespace("delete", "events", "--all")
    docs.offered["extra"] = {}
    namespace.apply(pinned(docs))
    with Controller(controller_kubeconfig) as controller:
        wait_for_states(namespace, search="Ready", fetch="PendingApproval", extra="PendingApproval")
        assert pins(wait_for_config(namespace, pins)) == first
        assert (
            controller.metric("tools_pending_approval", server=f"{namespace.namespace}/docs") == 2
        )

        version = namespace.get("configmap", "pillion-pins-docs")["metadata"]["resourceVersion"]
        controller.wait_for_probes(2)
        stored = namespace.get("configmap", "pillion-pins-docs")
        assert stored["metadata"]["resourceVersion"] == version
        assert event_reasons(namespace, "docs").count("ToolDefinitionChanged") == 1

        docs.offered = {"search": {}, "fetch": {}}
        wait_for_states(namespace, search="Ready", fetch="Ready")
        assert data("diff", "docs", "-n", namespace.namespace) == {"changes": []}

        namespace("delete", "mcpserver", "docs")
        label = f'server="{namespace.namespace}/docs"'
        wait_until(lambda: label not in controller.fetch("/metrics")[1], interval=0.2)


def test_an_approval_reaches_importers_and_a_broken_record_withholds_the_server(
    namespace, new_namespace, docs, controller_kubeconfig, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    importer = new_namespace(annotations={"pillion.dev/import": f"{namespace.namespace}/docs"})
    namespace.apply(pinned(docs, shareWith=[importer.namespace]))
    with Controller(controller_kubeconfig):
        wait_for_config(importer, pins)
        docs.offered = {**docs.offered, "extra": {}}
        wait_for_states(namespace, search="Ready", fetch="Ready", extra="PendingApproval")
        (change,) = data("diff", "docs", "-n", namespace.namespace)["changes"]
        assert invoke("approve", "docs", "-n", namespace.namespace).exit_code == 0
        wait_for_config(importer, lambda config: pins(config).get("extra") == change["digest"])

        namespace.patch("configmap", "pillion-pins-docs", {"data": {"pins.json": "{"}})
        wait_for_config(importer, lambda config: config["servers"]["docs"].get("withheld"))
        server = wait_for_reason(namespace, "mcpserver", "docs", "ClientCreationFailed")
        assert "pillion-pins-docs" in condition(server, "Available")["message"]
        assert "url" not in rendered(importer)["servers"]["docs"]
        assert namespace.get("configmap", "pillion-pins-docs")["data"]["pins.json"] == "{"


def test_lost_pins_approve_nothing(namespace, docs, controller_kubeconfig, tmp_path, monkeypatch):
    def lose_pins():
        namespace("delete", "configmap", "pillion-pins-docs")

    def approve_what_is_withheld():
        namespace.wait_for("configmap", "pillion-pins-docs")
        wait_for_states(namespace, search="PendingApproval", fetch="PendingApproval")
        wait_for_config(namespace, lambda config: pins(config) == {})
        assert len(data("diff", "docs", "-n", namespace.namespace)["changes"]) == 2
        assert invoke("approve", "docs", "-n", namespace.namespace).exit_code == 0
        wait_for_states(namespace, search="Ready", fetch="Ready")
        assert pins(wait_for_config(namespace, pins)) == first

    def set_pin(value):
        namespace.patch("mcpserver", "docs", {"spec": {"pillion": {"tools": {"pin": value}}}})

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    namespace.apply(mcp_server("docs", url=docs.url, pollInterval="1s"))
    with Controller(controller_kubeconfig):
        wait_for_reason(namespace, "mcpserver", "docs", "ToolsDiscovered")
        set_pin(True)
        first = pins(wait_for_config(namespace, pins))
        lose_pins()
        approve_what_is_withheld()
        wait_until(lambda: "PinsLost" in event_reasons(namespace, "docs"))

        namespace.patch("configmap", "pillion-pins-docs", {"data": {"pins.json": ""}})
        wait_for_config(namespace, lambda config: config["servers"]["docs"].get("withheld"))
        lose_pins()
        approve_what_is_withheld()

        set_pin(False)
        wait_for_reason(namespace, "mcpserver", "docs", "ToolsDiscovered")
        marks = namespace.get("mcpserver", "docs")["metadata"]["annotations"]
        assert marks["pillion.dev/pinned"] == "true"
    lose_pins()
    set_pin(True)
    with Controller(controller_kubeconfig):
        approve_what_is_withheld()

    # The MCPServer as a release that recorded nothing of its pins left it.
    namespace("annotate", "mcpserver", "docs", "pillion.dev/pinned-")
    unmarked = '--patch={"status": {"pillion": null}}'
    namespace("patch", "mcpserver", "docs", "--subresource=status", "--type=merge", unmarked)
    lose_pins()
    with Controller(controller_kubeconfig):
        approve_what_is_withheld()


def test_a_gate_survives_rediscovery_and_binds_importers(
    namespace, new_namespace, docs, controller_kubeconfig
):
    def gates(*names):
        wanted = [{"tools": [name]} for name in names]
        return lambda it: it["servers"].get("docs", {}).get("tools", {}).get("gates") == wanted

    importer = new_namespace(annotations={"pillion.dev/import": f"{namespace.namespace}/docs"})
    pillion = {"shareWith": [importer.namespace]}
    namespace.apply(mcp_server("docs", url=docs.url, pollInterval="1s", pillion=pillion))
    namespace.apply(agent("reader", "docs-fetch", "docs-search"))
    with Controller(controller_kubeconfig):
        wait_for_reason(namespace, "agent", "reader", "Available")
        namespace.patch("tool", "docs-fetch", {"spec": {"approval": {"required": True}}})
        wait_for_config(namespace, gates("fetch"))
        docs.offered = {"search": {}}
        wait_for_states(namespace, search="Ready", fetch="NotListed")
        docs.offered = {"search": {}, "fetch": {"description": "Back, and changed."}}
        wait_for_states(namespace, search="Ready", fetch="Ready")
        wait_for_config(namespace, gates("fetch"))

        importer.apply(gated(tool("careful", "docs", "search")))
        wait_for_states(importer, search="Ready")
        wait_for_config(importer, gates("fetch", "search"))
        namespace.patch("tool", "docs-fetch", {"spec": {"approval": None}})
        wait_for_config(importer, gates("search"))
        namespace.patch("tool", "docs-fetch", {"spec": {"approval": {"requried": True}}})
        wait_for_states(namespace, search="Ready", fetch="Withheld")


def test_status_shows_a_rule_that_does_not_compile_until_it_is_corrected(
    namespace, docs, controller_kubeconfig
):
    def policy(require):
        return {"tools": {"rules": [{"tools": ["*fetch"], "require": require}]}}

    def rendered(field):
        return lambda it: it["servers"].get("docs", {}).get("tools", {}).get(field)

    broken = policy("args.url.startWith('a')")
    namespace.apply(mcp_server("docs", url=docs.url, pillion=broken))
    namespace.apply(agent("reader", pillion={"tools": {"allow": ["docs__*"], **broken["tools"]}}))
    with Controller(controller_kubeconfig):
        wait_for_reason(namespace, "mcpserver", "docs", "InvalidRule", "RulesValid")
        wait_for_reason(namespace, "agent", "reader", "InvalidRule")
        wait_for_config(namespace, rendered("deny"))
        for command in ("status", "check"):
            assert "'startWith'" in invoke(command, "-n", namespace.namespace).stdout
        for kind, name in (("mcpserver", "docs"), ("agent", "reader")):
            namespace.patch(kind, name, {"spec": {"pillion": policy("has(args.url)")}})
        wait_for_config(namespace, rendered("rules"))
        namespace.wait_for("mcpserver", "docs", lambda it: not condition(it, "RulesValid"))
        wait_for_reason(namespace, "agent", "reader", "Available")


def test_status_shows_an_unmatched_pattern_and_a_server_that_takes_a_runs_credential(
    namespace, docs, controller_kubeconfig
):
    policy = {"tools": {"deny": ["docs__fetch*", "delete_*"]}}
    with Controller(controller_kubeconfig), ToolServer() as personal:
        personal.refusal = 401
        required = {"overrides": {"require": ["Authorization"]}}
        namespace.apply(
            mcp_server("docs", url=docs.url, pollInterval="1s", pillion=policy),
            mcp_server("personal", url=personal.url, pillion=required),
        )
        wait_for_reason(namespace, "mcpserver", "docs", "PatternMatchesNoTool", "PatternsMatched")
        found = wait_for_reason(namespace, "mcpserver", "personal", "PerRunCredentials")
        assert condition(found, "Available")["status"] == "True"
        assert "authorization" not in found["status"]
        shown = invoke("status", "-n", namespace.namespace).stdout
        assert 'deny "delete_*"' in shown and "docs__fetch" not in shown
        assert "each run's own Authorization" in shown

        docs.offered = {**docs.offered, "delete_page": {}}
        namespace.wait_for("mcpserver", "docs", lambda it: not condition(it, "PatternsMatched"))


async def test_malformed_definitions_get_tools_and_pins_that_then_stay_as_they_are(
    namespace, controller_kubeconfig, tmp_path, monkeypatch
):
    def follow():
        with Controller(controller_kubeconfig) as controller:
            namespace.apply(pinned(docs))
            wait_for_states(namespace, **{each["name"]: "Ready" for each in MALFORMED_TOOLS})
            assert len(pins(wait_for_config(namespace, pins))) == len(MALFORMED_TOOLS)
            writes = controller.metric("api_writes_total", kind="Tool")
            namespace("annotate", "mcpserver", "docs", "reconcile=again")
            controller.wait_for_probes(2)
            assert controller.metric("api_writes_total", kind="Tool") == writes

            docs.tools = [{**each, "inputSchema": []} for each in MALFORMED_TOOLS]
            wait_for_states(namespace, **{each["name"]: "PendingApproval" for each in docs.tools})
            shown = invoke("diff", "docs", "-n", namespace.namespace).stdout
            assert shown.count('"inputSchema": []') == len(MALFORMED_TOOLS)

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    docs = await Scripted(tools=MALFORMED_TOOLS).start()
    try:
        await asyncio.to_thread(follow)
    finally:
        await docs.stop()


def approve_on_a_terminal(namespace, answer, meanwhile=lambda: None):
    """The exit code, the screen up to the question, and the screen after it."""
    keyboard, terminal = pty.openpty()
    command = [*PILLION, "approve", "docs", "-n", namespace.namespace]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(command, **streams) as run, open(keyboard, "r+b", 0) as user:
        os.close(terminal)
        before = after = b""
        while b"Approve?" not in before:
            before += user.read(4096)
        meanwhile()
        user.write(answer + b"\n")
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while more := user.read(4096):
                after += more
        return run.wait(), before.decode(), after.decode()


@pytest.mark.long
def test_on_a_terminal_approve_asks_and_accepts_only_what_it_showed(
    namespace, docs, controller_kubeconfig, tmp_path, monkeypatch
):
    def stored():
        return namespace.get("configmap", "pillion-pins-docs")["data"]

    def describe(text):
        before = stored()
        docs.offered = {**docs.offered, "fetch": {"description": text}}
        wait_until(lambda: stored() != before, "the change to be recorded", interval=0.2)

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    namespace.apply(pinned(docs))
    with Controller(controller_kubeconfig):
        wait_for_config(namespace, pins)
        describe("Second version.")
        waiting = stored()
        code, screen, _ = approve_on_a_terminal(namespace, b"")
        assert "Second version." in screen
        assert (code, stored()) == (1, waiting)

        code, _, report = approve_on_a_terminal(namespace, b"y", lambda: describe("Third version."))
        assert code == 0
        assert "stays withheld" in report

        code, screen, report = approve_on_a_terminal(namespace, b"y")
        assert code == 0
        assert "Approved fetch" in report and "withheld" not in report
        assert "Second version." in screen and "Third version." in screen
        wait_for_states(namespace, search="Ready", fetch="Ready")
