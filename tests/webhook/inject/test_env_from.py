"""A container's own AGENT_MCP_SERVERS and AGENT_MCP_URL, when they come from `envFrom`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_webhook.inject.environment import expansion
from tests.support.processes import pillion
from tests.support.proxy import Proxy
from tests.webhook.build import container, flags, inject, named, pod, proxy, refusal

SERVERS, URL = "AGENT_MCP_SERVERS", "AGENT_MCP_URL"
NOWHERE = "http://127.0.0.1:9/mcp"
OWN = json.dumps([{"name": "own", "url": NOWHERE}])
DEFAULTS = {
    URL: "http://127.0.0.1:7411/mcp",
    SERVERS: '[{"name": "mcp", "url": "http://127.0.0.1:7411/sse"}]',
}


def environment(container, objects):
    """What the kubelet gives a container. `objects` has each ConfigMap's and Secret's data."""
    found = {}
    for source in container.get("envFrom", []):
        data = objects[(source.get("configMapRef") or source["secretRef"])["name"]]
        found |= {source.get("prefix", "") + key: value for key, value in data.items()}
    for variable in container.get("env", []):
        origin = variable.get("valueFrom", {})
        if reference := origin.get("configMapKeyRef") or origin.get("secretKeyRef"):
            if reference["key"] in objects[reference["name"]] or not reference["optional"]:
                found[variable["name"]] = objects[reference["name"]][reference["key"]]
        elif not origin:
            found[variable["name"]] = expansion.expand(variable["value"], found.get)
    return found


def reading(source, name="agent", **fields):
    return container(name, envFrom=[{"secretRef": {"name": source}}], **fields)


SOURCES = st.builds(
    lambda kind, name, prefix: {kind: {"name": name}, "prefix": prefix},
    st.sampled_from(["configMapRef", "secretRef"]),
    st.sampled_from("ab"),
    st.sampled_from(["", "AGENT_", "DB_", SERVERS]),
)
KEYS = st.sets(st.sampled_from([SERVERS, URL, "MCP_SERVERS", "MCP_URL", "API_KEY"]))


@given(st.lists(SOURCES, max_size=3), KEYS, KEYS)
def test_own_values_stay_defaults_fill_in_and_the_sidecar_gets_only_the_list(sources, a, b):
    objects = {n: {key: f"{n}/{key}/$(X)" for key in keys} for n, keys in (("a", a), ("b", b))}
    agent = container(envFrom=sources)
    before, injected = environment(agent, objects), inject(pod(agent))
    assert environment(named(injected, "agent"), objects) == DEFAULTS | before
    passed = environment(proxy(injected), objects)
    assert list(passed.values()) == ([before[SERVERS]] if SERVERS in before else [])


def test_a_list_in_env_overrides_env_from_as_it_did_before_injection():
    injected = inject(pod(reading("a", env={SERVERS: OWN})))
    objects = {"a": {SERVERS: "[]"}}
    assert "/servers/own/sse" in environment(named(injected, "agent"), objects)[SERVERS]
    assert (flags(injected)["--inline"], environment(proxy(injected), objects)) == (OWN, {})


def test_a_copy_that_lost_its_sidecar_gets_the_same_one():
    injected = inject(pod(reading("a")))
    copied = {**injected, "spec": {**injected["spec"], "initContainers": []}}
    assert inject(copied) == injected


def test_too_many_sources_are_refused():
    many = container(envFrom=[{"secretRef": {"name": "a"}}] * 1025)
    assert "more than 1024 envFrom sources" in refusal(pod(many))


def sidecar_environment(*lists):
    objects = {f"s{n}": {} if text is None else {SERVERS: text} for n, text in enumerate(lists)}
    return environment(proxy(inject(pod(*(reading(name, name) for name in objects)))), objects)


@pytest.mark.parametrize(
    ("lists", "served"), [([None], ["shared"]), ([OWN, None, OWN], ["own"]), ([""], [])]
)
async def test_the_sidecar_serves_the_own_list_in_place_of_all_servers(lists, served):
    with Proxy([{"name": "shared", "url": NOWHERE}], env=sidecar_environment(*lists)) as sidecar:
        assert [server["name"] for server in (await sidecar.status())["servers"]] == served


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ([OWN, "[]"], "containers s0, s1 get different"),
        (["[hunter2"], 'container "s0": AGENT_MCP_SERVERS from envFrom: expected a JSON array'),
        ([OWN.replace("9/mcp", "7411/hunter2")], "the sidecar's own port"),
    ],
)
def test_a_list_that_cannot_be_honoured_stops_the_sidecar(lists, cause):
    done = pillion("proxy", "--config=absent", env=sidecar_environment(*lists))
    assert done.returncode == 1
    assert cause in done.stderr and "hunter2" not in done.stderr
