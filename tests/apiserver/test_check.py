"""`pillion check` finds in a cluster what `pillion check -f` finds in the same objects."""

import json

import pytest

from tests.apiserver.controller import Controller, wait_for_reason
from tests.cli.breaking import replaced
from tests.cli.checks import setups
from tests.cli.checks.setups import POLICY, SOUND, agent, server
from tests.cli.invoking import invoke
from tests.controller.tool_server import ToolServer
from tests.support.kube import manifests
from tests.support.waiting import wait_until


def findings(namespace, *flags):
    done = invoke("check", "-n", namespace.namespace, "-o", "json", *flags)
    assert "never-printed" not in done.output
    return json.loads(done.stdout)["checks"]


def located(found):
    """The findings of the checks that files share, which are those with a field."""
    return {(each["result"], each["field"], each["message"]) for each in found if each["field"]}


def test_each_broken_set_up_is_found_as_it_is_in_files(namespace):
    namespace.apply(*SOUND)
    assert located(findings(namespace)) == set()
    broken = [each for added, _ in setups.BROKEN.values() for each in added]
    namespace.apply(*broken)
    found = findings(namespace)
    for case, (added, expected) in setups.BROKEN.items():
        assert setups.has(found, added[-1], *expected), case
    text = "\n".join(map(json.dumps, [*SOUND, *broken]))
    done = invoke("check", "-f-", "-n", namespace.namespace, "--broker", "-ojson", input=text)
    assert located(found) == located(json.loads(done.stdout)["checks"])


@pytest.mark.long
def test_each_feature_that_needs_the_broker_fails_without_one(namespace, kubectl):
    def lacking():
        found = findings(namespace)
        needs = setups.NEED_BROKER
        return [setups.has(found, it[-1], "failure", at, "needs the broker") for it, at in needs]

    namespace.apply(*SOUND, *(each for added, _ in setups.NEED_BROKER for each in added))
    assert not any(lacking())
    with replaced(kubectl, "crd", "toolapprovals.pillion.dev", "/spec/versions/0/served", False):
        wait_until(lambda: all(lacking()))
    wait_until(lambda: not any(lacking()))


def test_patterns_are_held_to_what_the_server_really_lists(namespace, controller_kubeconfig):
    with ToolServer("search", "fetch") as docs, Controller(controller_kubeconfig):
        listed = server(url=docs.url, deny=["delete_*"], approval=[{"tools": ["serch"]}])
        ruler = agent(allow=["docs__*"], rules=[{"tools": ["search", "Search"], "require": "true"}])
        lost = agent("lost", allow=["docs__write_*"])
        gate = setups.mcp_tool("held", "docs", "serch", approval={"required": True})
        keyless = setups.model("keyless")
        keyless["spec"]["config"]["openai"]["apiKey"]["valueFrom"]["secretKeyRef"]["name"] = "no"
        orphan = setups.mcp_tool("orphan", "wiki", "search")
        namespace.apply(SOUND[0], listed, ruler, lost, gate, keyless, orphan)
        wait_for_reason(namespace, "mcpserver", "docs", "ToolsDiscovered")
        wait_for_reason(namespace, "model", "keyless", "ModelUnresolved", "ModelAvailable")
        namespace.wait_for("tool", "orphan", lambda it: it.get("status"))
        found = findings(namespace)
    for body, *expected in (
        (listed, "warning", f"{POLICY}.deny[0]", "withholds nothing"),
        (listed, "failure", f"{POLICY}.approval[0].tools[0]", 'write "search"'),
        (ruler, "failure", f"{POLICY}.rules[0].tools[1]", 'write "search"'),
        (lost, "failure", f"{POLICY}.allow", "it has no tools"),
        (gate, "failure", "spec.mcp.toolName", "holds no call"),
        (keyless, "failure", None, 'Secret "no"'),
        (orphan, "failure", None, 'MCPServer "wiki"'),
    ):
        assert setups.has(found, body, *expected), setups.about(found, body)
    assert not setups.has(found, ruler, "failure", f"{POLICY}.rules[0].tools[0]", "")


def test_an_agents_rights_to_write_models_tools_and_queries_are_warned_of(namespace):
    token = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}
    pod = manifests.agent_pod(
        initContainers=[manifests.container("pillion-proxy")], volumes=[token]
    )
    rights = [each for kind in ("models", "tools", "queries") for each in setups.granted(kind)]
    account = setups.resource("ServiceAccount", "default", "v1")
    namespace.apply(account, pod, setups.deployment("executor", agents="*"), *rights)
    words = "may write Models, write Tools, write Queries, so"
    wait_until(lambda: any(words in each["message"] for each in findings(namespace)))
