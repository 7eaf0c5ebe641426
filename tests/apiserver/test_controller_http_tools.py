"""An http Tool on a real API server: its status, and its way into the config."""

import pytest

from tests.apiserver.controller import Controller, rendered, wait_for_reason
from tests.controller.objects import agent
from tests.http_tools.manifests import builtin, entry, http_tool
from tests.support.kube.manifests import from_secret, secret
from tests.support.waiting import wait_until

URL = "http://127.0.0.1:1/items/{id}"


@pytest.fixture(scope="module", autouse=True)
def controller(controller_kubeconfig):
    with Controller(controller_kubeconfig, loopback=False) as started:
        yield started


def wait_for_state(namespace, name, state):
    found = namespace.wait_for("tool", name, lambda it: it.get("status", {}).get("state") == state)
    return found["status"].get("message")


def test_its_status_and_its_entry_follow_its_secret_and_its_spec(namespace):
    def stored():
        return rendered(namespace)["servers"]["tool:item"]

    headers = {"X-Key": from_secret("keys", "key")}
    spec = {"prompt": "Use {{.key}}", "parameters": [{"name": "key", "value": "it"}]}
    namespace.apply(
        http_tool("item", URL, headers=headers, timeout="10s"),
        http_tool("anywhere", "http://{host}/"),
        builtin("noop"),
        agent("a", entry("item"), {"type": "built-in", "name": "noop"}, **spec),
    )
    assert 'Secret "keys" is not in' in wait_for_state(namespace, "item", "Unresolved")
    assert "may not choose the host" in wait_for_state(namespace, "anywhere", "InvalidSpec")
    wait_for_reason(namespace, "agent", "a", "ToolUnresolved")

    namespace.apply(secret("keys", {"key": "one"}))
    wait_for_state(namespace, "item", "Ready")
    wait_for_reason(namespace, "agent", "a", "Available")
    assert (stored()["headers"], stored()["secretHeaders"]) == ({"X-Key": "one"}, ["X-Key"])
    assert rendered(namespace)["agents"]["a"]["prompt"] == "Use it"

    namespace.apply(http_tool("item", URL, body="{}", spec={"description": "New"}))
    wait_until(lambda: stored()["tool"]["definition"]["description"] == "New")
    namespace.wait_for("tool", "item", lambda it: "is not sent" in it["status"].get("message", ""))
