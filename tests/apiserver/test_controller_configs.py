"""What is rendered into `pillion-config`, for whom, and when it goes."""

import json

import pytest

from pillion_core.conventions import CONFIG_REVISION_ANNOTATION, INJECTED_LABEL, TASK_KEY
from tests.apiserver.controller import (
    Controller,
    event_reasons,
    rendered,
    wait_for_config,
    wait_for_reason,
)
from tests.controller.objects import agent, override, tool
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import agent_pod, from_secret, mcp_server, secret
from tests.support.processes import free_port
from tests.support.waiting import wait_until


@pytest.fixture(scope="module", autouse=True)
def controller(controller_kubeconfig):
    """As in a cluster: it leaves loopback alone, so nothing here is probed."""
    with Controller(controller_kubeconfig, loopback=False) as started:
        yield started
        assert started.metric("probes_total") == 0
        assert '"level":"error"' not in started.output


def keyed(name="docs", **spec):
    url = f"http://127.0.0.1:{free_port()}/mcp"
    return mcp_server(name, url=url, headers={"X-Key": from_secret("keys", "key")}, **spec)


def wait_for_key(namespace, key):
    """None waits for the server to have no key."""

    def has_key(config):
        return config["servers"].get("docs", {}).get("headers", {}).get("X-Key") == key

    return wait_for_config(namespace, has_key)["servers"].get("docs")


def test_a_loopback_server_is_rendered_and_not_probed(namespace):
    namespace.apply(secret("keys", {"key": "one"}), keyed())
    found = wait_for_reason(namespace, "mcpserver", "docs", "NotProbed")
    assert [each["status"] for each in found["status"]["conditions"]] == ["Unknown", "False"]
    assert wait_for_key(namespace, "one")["source"] == f"{namespace.namespace}/docs"
    assert "finalizers" not in found["metadata"]


def test_a_credential_follows_its_secret_and_the_config_is_repaired(namespace):
    namespace.apply(keyed())
    wait_for_reason(namespace, "mcpserver", "docs", "ClientCreationFailed")
    task_keys = set()
    for key in ("one", "two"):
        namespace.apply(secret("keys", {"key": key}))
        wait_for_key(namespace, key)
        task_keys.add(namespace.secret("pillion-config")[TASK_KEY])
    assert len(task_keys) == 1
    namespace("delete", "secret", "pillion-config")
    wait_for_key(namespace, "two")
    assert namespace.secret("pillion-config")[TASK_KEY] not in task_keys
    namespace.patch("secret", "pillion-config", {"stringData": {"config.json": "{}"}})
    wait_for_key(namespace, "two")
    namespace("delete", "secret", "keys")
    assert 'Secret "keys" is not in namespace' in wait_for_key(namespace, None)["withheld"]


def test_someone_elses_pillion_config_is_left_alone(new_namespace):
    team = new_namespace(inject=None)
    team.apply(secret("pillion-config", {"mine": "x"}), secret("keys", {"key": "one"}), keyed())
    team("label", "namespace", team.namespace, "pillion.dev/inject=opt-in")
    wait_for_reason(team, "mcpserver", "docs", "ConfigSecretConflict", "Rendered")
    assert team.secret("pillion-config") == {"mine": "x"}
    team("delete", "secret", "pillion-config")
    wait_for_key(team, "one")
    team.wait_for("mcpserver", "docs", lambda it: not condition(it, "Rendered"))


def test_an_unlabelled_namespace_is_kept_current_until_its_sidecars_are_gone(namespace):
    injected = agent_pod(labels={INJECTED_LABEL: "true"})
    namespace.apply(injected, agent_pod("other"), secret("keys", {"key": "one"}), keyed())
    wait_for_key(namespace, "one")
    namespace("label", "namespace", namespace.namespace, "pillion.dev/inject-")
    namespace.apply(secret("keys", {"key": "two"}))
    wait_for_key(namespace, "two")

    revision = json.loads(namespace.secret("pillion-config")["config.json"])["revision"]

    def nudge(pod):
        return pod["metadata"]["annotations"].get(CONFIG_REVISION_ANNOTATION)

    namespace.wait_for("pod", "agent", lambda pod: nudge(pod) == revision)
    assert nudge(namespace.get("pod", "other")) is None
    namespace.patch("pod", "agent", {"status": {"phase": "Succeeded"}}, "--subresource=status")
    wait_until(lambda: rendered(namespace) is None, "the config to go")


def test_sharing_takes_both_sides_and_ends_when_either_stops(new_namespace):
    owner = new_namespace(inject=None)
    wish = {"pillion.dev/import": f"{owner.namespace}/docs"}
    team = new_namespace(annotations=wish)
    owner.apply(secret("keys", {"key": "owners"}), keyed())
    team.apply(secret("keys", {"key": "teams"}))
    assert (
        "shareWith"
        in wait_for_config(team, lambda it: it["servers"])["servers"]["docs"]["withheld"]
    )
    wait_until(lambda: event_reasons(team, team.namespace) == ["ImportFailed"], "an Event")

    owner.apply(keyed(pillion={"shareWith": [team.namespace]}))
    wait_for_key(team, "owners")
    owner.apply(secret("keys", {"key": "rotated"}))
    wait_for_key(team, "rotated")
    assert rendered(owner) is None

    team("annotate", "namespace", team.namespace, "pillion.dev/import-")
    assert wait_for_key(team, None) is None
    team.apply(tool("find", "docs", namespace=owner.namespace), agent("reader", "find"))
    assert wait_for_key(team, "rotated")["agentOnly"]

    owner.apply(keyed())
    assert wait_for_key(team, None) is None
    wait_for_reason(team, "agent", "reader", "ServerNotShared")
    team.wait_for("tool", "find", lambda it: it["status"]["state"] == "ServerNotShared")


def test_an_agent_names_what_it_lacks_and_gets_it_when_it_appears(namespace):
    overrides = [override({"X-Key": from_secret("own", "key")})]
    reader = agent("reader", "find", overrides=overrides, executionEngine={"name": "e"})
    namespace.apply(secret("keys", {"key": "shared"}), keyed(), reader)
    found = wait_for_reason(namespace, "agent", "reader", "ToolNotFound")
    assert 'Tool "find"' in condition(found, "Available")["message"]
    assert found["status"]["ignoredFields"] == ["executionEngine"]

    namespace.apply(tool("find", "docs"))
    wait_for_reason(namespace, "agent", "reader", "OverrideUnresolved")
    assert "tools" not in rendered(namespace)["agents"]["reader"]

    namespace.apply(secret("own", {"key": "mine"}))
    wait_for_reason(namespace, "agent", "reader", "Available")
    entry = rendered(namespace)["agents"]["reader"]
    assert entry["tools"] == [{"server": "docs", "tool": "search"}]
    assert entry["headers"] == {"docs": {"X-Key": "mine"}}


def test_a_config_near_the_limit_is_reported_and_one_past_it_stays_current(namespace):
    namespace.apply(secret("keys", {"key": "one"}), keyed())
    namespace.create(agent("long", prompt="x" * 900_000))
    near = wait_for_reason(namespace, "mcpserver", "docs", "ConfigNearLimit", "Rendered")
    assert condition(near, "Rendered")["status"] == "True"

    namespace.create(agent("shorter", prompt="x" * 300_000))
    wait_for_reason(namespace, "agent", "long", "ConfigTooLarge", "Rendered")
    namespace.apply(secret("keys", {"key": "two"}))
    wait_for_key(namespace, "two")
    agents = rendered(namespace)["agents"]
    assert "1 MiB" in agents["long"]["withheld"]
    assert len(agents["shorter"]["prompt"]) == 300_000


@pytest.mark.long
def test_a_write_that_the_api_server_refuses_is_reported_and_tried_again(new_namespace):
    team = new_namespace(inject=None)
    team("create", "quota", "none", "--hard=secrets=0")
    team.wait_for("quota", "none", lambda it: it["status"].get("used"))
    team.apply(mcp_server("docs", url=f"http://127.0.0.1:{free_port()}/mcp"))
    team("label", "namespace", team.namespace, "pillion.dev/inject=enabled")
    found = wait_for_reason(team, "mcpserver", "docs", "ConfigWriteFailed", "Rendered")
    assert "403" in condition(found, "Rendered")["message"]
    team("delete", "quota", "none")
    wait_for_config(team, lambda config: config["servers"])
