import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core import config, server_list
from pillion_core.config import Agent, Limits, ServerConfig, ToolPolicy, ToolRef
from tests.support.processes import ROOT

SERVERS = st.builds(
    ServerConfig,
    st.text(),
    headers=st.dictionaries(st.text(), st.text()),
    tools=st.builds(ToolPolicy, allow=st.none() | st.just(()), pins=st.none() | st.just({})),
    limits=st.builds(Limits, calls_per_minute=st.none() | st.integers(1, 100)),
)


@given(st.lists(SERVERS, unique_by=lambda server: server.name))
def test_a_config_survives_its_file_and_its_revision_ignores_order(servers):
    built = config.build(servers, [Agent("a", tools=(ToolRef("s", "t"),))])
    assert config.loads(config.dumps(built)) == built
    assert config.build(servers[::-1], built.agents).revision == built.revision
    assert config.build(servers).revision != built.revision


def test_a_stored_version_1_file_opens_whole():
    stored = (ROOT / "tests/core/config-v1.json").read_bytes()
    assert json.loads(config.dumps(config.loads(stored))) == json.loads(stored)


def test_unknown_fields_are_ignored_and_unknown_requirements_withhold():
    newer = {"name": "b", "requires": ["quota"], "timeout": {"new": "shape"}}
    text = json.dumps({"version": "1", "later": 1, "servers": [{"name": "a", "later": 1}, newer]})
    first, second = config.loads(b"\xef\xbb\xbf" + text.encode()).servers
    assert first == ServerConfig("a")
    assert "quota" in second.withheld


def test_whatever_narrows_access_is_required():
    rules, gates = (config.Rule("false"),), (config.Gate(),)
    narrow = ServerConfig(
        "a",
        tools=ToolPolicy(allow=(), deny=("a__x*",), pins={}, rules=rules, gates=gates),
        socket="/run/a.sock",
        limits=Limits(1),
        overrides=config.Overrides(require=("X",)),
        audit_arguments="digest",
        tool=config.DeclaredTool("t"),
        dpop_key="key",
        identity=config.Identity("perUser"),
    )
    agent = Agent("a", template=config.PromptTemplate("Hi"), deny=("x",), rules=rules, gates=gates)
    built = config.build([narrow], [agent])
    of_agents = {"agent.deny", "agent.template"}
    assert set(built.servers[0].requires) == config.FEATURES - of_agents
    assert set(built.agents[0].requires) == of_agents | {"approval", "rules"}


def test_an_agent_with_a_field_that_a_sidecar_does_not_know_is_withheld_there():
    class NarrowedTool(ToolRef, frozen=True):
        fixed_arguments: tuple[str, ...] = ()

    class LimitedAgent(Agent, frozen=True):
        quota: int = 0

    agents = [
        LimitedAgent("limited", quota=1),
        Agent("narrowed", narrowed=(NarrowedTool("s", "t", fixed_arguments=("branch",)),)),
        LimitedAgent(
            "plain",
            "Hi",
            tools=(NarrowedTool("s", "t"),),
            headers={"s": {"K": "v"}},
            secret_headers=("K",),
        ),
    ]
    limited, narrowed, plain = config.loads(config.dumps(config.build([], agents))).agents
    assert "agent.quota" in limited.withheld
    assert ("agent.fixedArguments" in narrowed.withheld, narrowed.narrowed) == (True, ())
    assert (plain.withheld, plain.requires, plain.tools) == (None, (), (ToolRef("s", "t"),))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "truncated"),
        (b"{}", "version"),
        (b"\xff", "UTF-8"),
        (b'{"version":1,"x":' + b"[" * 100_000, "nested"),
        (b" " * (config.MAX_BYTES + 1), "larger"),
        (b'{"version":1,"servers":[{"name":"a"},{"name":"a"}]}', "twice"),
        (b'{"version":1,"servers":[{"name":"a","transport":"stdio"}]}', "transport"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_names_its_cause(data, cause):
    with pytest.raises(config.ConfigError, match=cause):
        config.loads(data)


def test_a_record_shows_no_credential():
    assert "hunter2" not in repr(
        config.build([ServerConfig("a", bearer="hunter2", headers={"K": "hunter2"})])
    )


@given(
    st.text()
    | st.lists(
        st.fixed_dictionaries(
            {"name": st.text(), "url": st.text().map("http://h/hunter2{}".format)}
        )
    ).map(json.dumps)
)
def test_a_server_list_round_trips_or_is_refused_without_its_urls(text):
    try:
        servers = server_list.parse(text)
    except server_list.ServerListError as error:
        assert "hunter2" not in str(error)
    else:
        assert server_list.parse(server_list.dumps(servers)) == servers
