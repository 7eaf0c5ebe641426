"""The variables that containers get, and the three forms of AGENT_MCP_SERVERS."""

import json

import pytest

from pillion_webhook.inject.environment import expansion
from tests.webhook.build import (
    container,
    decide,
    entries,
    flags,
    inject,
    named,
    pod,
    refusal,
    variables,
)

OWN = [{"name": "web search", "url": "https://search.test/sse"}]
FROM_MAP = {"configMapKeyRef": {"name": "settings", "key": "value"}}


def with_list(servers=OWN, name="agent", before=None, **fields):
    value = servers if isinstance(servers, str | dict) else json.dumps(servers)
    return container(name, {**(before or {}), "AGENT_MCP_SERVERS": value}, **fields)


@pytest.mark.parametrize("ask", [{}, {"agent": "writer"}])
def test_by_default_one_entry_stands_for_all_servers(ask):
    injected = inject(pod(ask=ask))
    assert variables(injected)["AGENT_MCP_URL"] == "http://127.0.0.1:7411/mcp"
    assert entries(injected) == [("mcp", "/sse")]
    assert not {"--servers", "--inline"} & flags(injected).keys()


def test_selected_servers_get_an_entry_each():
    injected = inject(pod(ask={"servers": " github,\n docs, github,"}))
    assert entries(injected) == [("github", "/servers/github/sse"), ("docs", "/servers/docs/sse")]
    assert flags(injected)["--servers"] == "github,docs"


@pytest.mark.parametrize("value", ["", " ", ",", None])
def test_an_empty_selection_is_no_server(value):
    injected = inject(pod(ask={"servers": value}))
    assert (entries(injected), flags(injected)["--servers"]) == ([], "")


def test_an_own_list_moves_to_the_sidecar_for_every_container():
    injected = inject(pod(with_list(), container("other")))
    assert json.loads(flags(injected)["--inline"]) == OWN
    expected = [("web search", "/servers/web%20search/sse")]
    assert entries(injected) == entries(injected, "other") == expected
    assert len(named(injected, "agent")["env"]) == 2


@pytest.mark.parametrize("text", ["null", "[]", ""])
def test_an_own_empty_list_is_no_server(text):
    injected = inject(pod(with_list(text)))
    assert (entries(injected), flags(injected)["--inline"]) == ([], "[]")


def test_an_own_list_adds_to_the_selection():
    injected = inject(pod(with_list(), ask={"servers": "docs"}))
    assert [name for name, _ in entries(injected)] == ["web search", "docs"]


def test_containers_may_list_the_same_servers_in_another_order():
    two = [*OWN, {"name": "b", "url": "http://b.test"}]
    assert len(entries(inject(pod(with_list(two), with_list(two[::-1], "other"))))) == 2


def test_references_in_an_own_list_mean_what_the_kubelet_would_make_of_them():
    servers = [{"name": "a", "url": "http://$(HOST)/$(UNSET)/$$(HOST)"}]
    injected = inject(pod(with_list(servers, before={"ZONE": "test", "HOST": "a.$(ZONE)"})))
    assert json.loads(flags(injected)["--inline"])[0]["url"] == "http://a.test/$$(UNSET)/$$(HOST)"


def at(url):
    return [{"name": "a", "url": url}]


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (pod(with_list(FROM_MAP)), "has a valueFrom"),
        (pod(with_list("[{")), "expected a JSON array"),
        (pod(with_list(OWN * 2)), "appears twice"),
        (pod(with_list(at("ftp://hunter2.test"))), "http:// or https://"),
        (pod(with_list(at("http://localhost:7411/hunter2"))), "the sidecar's own port"),
        (pod(with_list(), with_list("null", "other")), '"agent" and "other" have different'),
        (pod(with_list(at("http://a.test")), ask={"servers": "a"}), '"a" is both in'),
        (pod(with_list(at("http://a.test/$(KEY)"), before={"KEY": FROM_MAP})), '"KEY"'),
        (pod(with_list(at("http://$(HOST)"), envFrom=[{"configMapRef": {}}])), '"HOST"'),
        (pod(with_list(at("http://$(DOCS_SERVICE_HOST)"))), "cannot know"),
        (pod(with_list("$(A)" * 50, before={"B": "", "A": "$(B)" * 50})), "more than 100"),
        (pod(with_list(" " * 70_000)), "longer than"),
        (pod(ask={"servers": ",".join(f"s{n}" for n in range(1500))}), "select fewer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_list_that_cannot_be_honoured_is_refused_without_its_urls(raw, cause):
    assert cause in refusal(raw)
    assert "hunter2" not in refusal(raw)


def test_an_own_url_is_kept_with_a_warning():
    raw = pod(container(env={"AGENT_MCP_URL": "http://gateway.test/mcp"}))
    assert variables(inject(raw))["AGENT_MCP_URL"] == "http://gateway.test/mcp"
    assert "keeps its own AGENT_MCP_URL" in decide(raw).warnings[0]


def test_only_the_named_containers_get_variables():
    raw = pod(container(), with_list(FROM_MAP, "logs"), ask={"containers": "agent"})
    injected = inject(raw)
    assert "AGENT_MCP_URL" in variables(injected)
    assert named(injected, "logs") == named(raw, "logs")


def test_our_variables_come_before_those_that_refer_to_them():
    injected = inject(pod(container(env={"TOOLS": "$(AGENT_MCP_URL)"})))
    assert list(variables(injected)) == ["AGENT_MCP_URL", "AGENT_MCP_SERVERS", "TOOLS"]


def test_a_reference_in_an_annotation_is_escaped_with_a_warning():
    raw = pod(ask={"servers": "$(X)", "agent": "team-$(X)"})
    injected = inject(raw)
    assert (flags(injected)["--servers"], flags(injected)["--agent"]) == ("$$(X)", "team-$$(X)")
    assert entries(injected)[0][0] == "$$(X)"
    assert len(decide(raw).warnings) == 2


@pytest.mark.parametrize(
    ("env", "upper", "lower"),
    [
        ({"HTTP_PROXY": "p"}, "127.0.0.1,localhost", "127.0.0.1,localhost"),
        ({"http_proxy": FROM_MAP, "no_proxy": ".svc,"}, *[".svc,127.0.0.1,localhost"] * 2),
        (
            {"https_proxy": "p", "NO_PROXY": "a", "no_proxy": "b, localhost"},
            "a,127.0.0.1,localhost",
            "b, localhost,127.0.0.1",
        ),
        ({"ALL_PROXY": "p", "NO_PROXY": "*"}, "*", "*"),
        ({"HTTP_PROXY": "p", "NO_PROXY": FROM_MAP}, *["$(NO_PROXY),127.0.0.1,localhost"] * 2),
        ({"HTTP_PROXY": "", "NO_PROXY": "a"}, "a", None),
    ],
)
def test_loopback_is_exempt_from_an_http_proxy(env, upper, lower):
    found = variables(inject(pod(container(env=env))))
    assert (found.get("NO_PROXY"), found.get("no_proxy")) == (upper, lower)


@pytest.mark.parametrize("spelling", ["NO_PROXY", "no_proxy"])
def test_hosts_that_an_env_from_exempts_stay_exempt_in_both_spellings(spelling):
    agent = container(env={"HTTP_PROXY": "p"}, envFrom=[{"configMapRef": {"name": "egress"}}])
    environment = {spelling: ".svc"}
    for variable in named(inject(pod(agent)), "agent")["env"]:
        if "value" in variable:
            environment[variable["name"]] = expansion.expand(variable["value"], environment.get)
    for name in ("NO_PROXY", "no_proxy"):
        assert {".svc", "127.0.0.1"} <= set(environment[name].split(","))
