"""Which callers the broker believes, how often, and about which servers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.broker.identity import Pod, pod_of
from pillion_controller.broker.rates import Rates
from pillion_controller.render import selections
from pillion_core import config, server_list
from pillion_runtime.proxy.policy import selection as sidecar

BOUND = {
    "authentication.kubernetes.io/pod-name": ["writer"],
    "authentication.kubernetes.io/pod-uid": ["uid-1"],
}
REVIEW = {
    "authenticated": True,
    "audiences": ["pillion-broker"],
    "user": {"username": "system:serviceaccount:team:default", "extra": BOUND},
}


@pytest.mark.parametrize(
    "change",
    [
        {"authenticated": False},
        {"audiences": None},
        {"audiences": ["https://kubernetes.default.svc"]},
        {"user": {"username": "ada", "extra": BOUND}},
        {"user": {"username": "system:serviceaccount:team:default"}},
    ],
)
def test_a_review_names_a_pod_only_if_it_vouches_for_the_audience_and_the_binding(change):
    assert pod_of(REVIEW) == Pod("team", "writer", "uid-1", "default")
    assert pod_of(REVIEW | change) is None


def test_a_caller_gets_its_burst_and_then_its_rate_whatever_others_do():
    rates = Rates(per_second=20, burst=100)
    assert sum(rates.take("a", 1000.0) for _ in range(500)) == 100
    assert rates.take("b", 1000.0)
    assert sum(rates.take("a", 1001.0) for _ in range(500)) == 20
    assert sum(rates.take("a", 9999.0) for _ in range(500)) == 100


CONFIG = config.build(
    [config.ServerConfig(name, url="http://a", agent_only=name == "c") for name in "abcd"],
    [
        config.Agent(
            "one",
            tools=(config.ToolRef("a", "read"), config.ToolRef("c", "read")),
            mcp_servers=(config.InlineServer("e", "http://e"),),
        ),
        config.Agent("narrow", narrowed=(config.ToolRef("b", "drop", gate=config.Gate()),)),
        config.Agent("globs", allow=("d__*",), servers=("d",)),
        config.Agent("none"),
    ],
)


@given(
    st.none() | st.lists(st.sampled_from("abcdef"), min_size=1, unique=True).map(tuple),
    st.sampled_from([None, "absent", *(agent.name for agent in CONFIG.agents)]),
    st.sampled_from([None, (), (config.InlineServer("g", "http://g"),)]),
)
def test_the_broker_and_the_sidecar_agree_on_what_a_pod_selects(servers, agent, inline):
    grants = sidecar.plan(CONFIG, sidecar.Selection(servers, agent, inline)).grants
    served = {name for name, grant in grants.items() if not grant.server.withheld}
    flags = {
        "--servers": servers and ",".join(servers),
        "--agent": agent,
        "--inline": None if inline is None else server_list.dumps(inline),
    }
    given_flags = {flag: value for flag, value in flags.items() if value}
    published = selections.loads(selections.dumps(CONFIG))
    assert {name for name in "abcdefg" if published.has(name, given_flags)} == served


@pytest.mark.parametrize("text", ["", "[]", '{"servers": 1}', "[" * 100_000], ids=len)
def test_selections_that_cannot_be_read_select_nothing(text):
    assert not selections.loads(text).has("a", {})
