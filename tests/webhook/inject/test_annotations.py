"""Annotations are honoured or refused, never ignored."""

import re

import pytest

from pillion_webhook.inject import annotations
from tests.support.processes import ROOT
from tests.webhook.build import container, decide, flags, inject, pod, proxy, refusal, variables


@pytest.mark.parametrize(
    ("key", "nearest"),
    [
        ("pillion.dev/server", "pillion.dev/servers"),
        ("pillion.dev/Agent", "pillion.dev/agent"),
        ("Pillion.dev/servers", "pillion.dev/servers"),
        ("pillion.io/servers", "pillion.dev/servers"),
        ("pilion.dev/agent", "pillion.dev/agent"),
        ("pillion.dev/memory-limit", "pillion.dev/proxy-memory-limit"),
    ],
)
def test_a_typo_is_refused_with_the_nearest_name(key, nearest):
    assert refusal(pod(annotations={key: "a"})).endswith(f"did you mean {nearest}?")


def test_other_domains_and_pillions_own_marks_are_accepted():
    theirs = {
        "linkerd.io/inject": "enabled",
        "ark.mckinsey.com/agent": "a",
        "kagent.dev/agent": "a",
    }
    assert decide(pod(annotations=theirs | {"pillion.dev/config-revision": "abc"})).patch


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (pod(ask={"inject": "disabled"}), "move it to metadata.labels"),
        (pod(ask={"import": "platform/notion"}), "belongs on the namespace"),
        (pod(labels={"pillion.dev/agent": "writer"}), "move it to metadata.annotations"),
        (pod(labels={"pillion.dev/injct": "disabled"}), "did you mean pillion.dev/inject?"),
        (pod(labels={"pillion.dev/inject": "false"}), "must be enabled or disabled"),
        (pod(ask={"servers": "a b"}), "cannot be an MCPServer's name"),
        (pod(ask={"servers": "GitHub"}), "lower-case"),
        (pod(ask={"servers": "a\nb"}), "commas between"),
        (pod(ask={"servers": "a," * 9000}), "longer than"),
        (pod(ask={"agent": ""}), "cannot be an Agent's name"),
        (pod(ask={"agent": "a,b"}), "cannot be an Agent's name"),
        (pod(ask={"containers": "agnet"}), 'not in the pod (it has: "agent")'),
        (pod(ask={"servers": "a", "wait-for": "b"}), "would never start"),
        (pod(container(env={"AGENT_MCP_SERVERS": "[]"}), ask={"wait-for": "b"}), "never start"),
        (pod(ask={"wait-for": "a b"}), "would never start"),
        (pod(ask={"tool-search": "true"}), 'must be enabled or disabled, not "true"'),
        (pod(ask={"agents": " "}), "is empty"),
        (pod(ask={"agents": "a, *"}), "cannot be an Agent's name"),
        (pod(ask={"models": "GPT"}), "cannot be a Model's name"),
        (pod(ask={"agents": "a", "servers": "b"}), "would not apply"),
        (pod(ask={"agents": "a", "wait-for": "b"}), "would not apply"),
        (pod(ask={"proxy-port": "80"}), "from 1024 to 65535"),
        (pod(ask={"proxy-admin-port": "7411"}), "would both be 7411"),
        (pod(ask={"proxy-log-level": "trace"}), "debug, info, warning, error"),
        (pod(ask={"proxy-max-name-length": "8"}), "from 16 to 128"),
        (pod(ask={"proxy-cpu-request": "-1"}), "must be a quantity"),
        (pod(ask={"proxy-memory-limit": "256MB"}), "must be a quantity"),
        (pod(ask={"proxy-memory-limit": "256m"}), "check its unit"),
        (pod(ask={"proxy-cpu-request": "2", "proxy-cpu-limit": "1500m"}), "is above"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused(raw, cause):
    assert cause in refusal(raw)


def test_stray_spaces_and_letter_case_make_no_difference():
    injected = inject(pod(ask={"proxy-port": " 9000\n", "proxy-log-level": "DEBUG "}))
    assert (flags(injected)["--port"], flags(injected)["--log-level"]) == ("9000", "debug")
    assert variables(injected)["AGENT_MCP_URL"] == "http://127.0.0.1:9000/mcp"


@pytest.mark.parametrize(
    ("key", "value"), [("proxy-memory-request", "4Gi"), ("proxy-memory-limit", "5e7")]
)
def test_a_default_gives_way_to_an_annotation(key, value):
    resources = proxy(inject(pod(ask={key: value})))["resources"]
    assert resources["requests"]["memory"] == resources["limits"]["memory"] == value


@pytest.mark.parametrize(
    ("value", "is_on"), [("enabled", True), (" Enabled", True), ("disabled", False)]
)
def test_tool_search_is_a_flag_of_the_sidecar(value, is_on):
    injected = inject(pod(ask={"tool-search": value}))
    assert ("--tool-search" in proxy(injected)["args"]) == is_on
    assert decide(injected).patch == []


def test_agents_and_models_are_flags_of_the_sidecar():
    given = flags(inject(pod(ask={"agents": " * ", "models": "a, b,"})))
    assert (given["--agents"], given["--models"]) == ("*", "a,b")
    assert flags(inject(pod())).keys().isdisjoint(["--agents", "--models"])


def test_a_copy_cannot_ask_for_tool_search_that_its_sidecar_lacks():
    injected = inject(pod())
    injected["metadata"]["annotations"]["pillion.dev/tool-search"] = "enabled"
    assert "whose --tool-search differs" in refusal(injected)


def test_a_pod_level_budget_replaces_the_defaults():
    resources = proxy(inject(pod(resources={"limits": {"cpu": "200m"}})))["resources"]
    assert resources["requests"].keys() == resources["limits"].keys() == {"memory"}


def test_the_reference_lists_exactly_the_annotations():
    page = (ROOT / "docs/injection.md").read_text().partition("## Annotations")[2].split("\n## ")[0]
    assert set(re.findall(r"^\| `(pillion.dev/[a-z-]+)`", page, re.M)) == set(annotations.READERS)
