"""What holds for every pod."""

import contextlib
import copy
import json

import jsonpatch
from hypothesis import given, settings
from hypothesis import strategies as st

from pillion_core.errors import PillionError
from pillion_webhook.inject.environment import expansion
from pillion_webhook.inject.skips import Skip
from tests.webhook.build import decide, inject, pod

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)
OWN_LIST = '[{"name": "own", "url": "http://own.test/sse"}]'
ADOPTED = {"AGENT_MCP_SERVERS", "NO_PROXY", "no_proxy"}
VARIABLES = st.sampled_from(
    [
        {"name": "AGENT_MCP_SERVERS", "value": OWN_LIST},
        {"name": "AGENT_MCP_URL", "value": "http://elsewhere.test"},
        {"name": "http_proxy", "value": "http://egress.test"},
        {"name": "NO_PROXY", "value": ".svc"},
        {"name": "no_proxy"},
        {"name": "no_proxy", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}},
        {"name": "OTHER", "value": "$(AGENT_MCP_URL)", "newField": 1},
    ]
)


def containers(names, **size):
    fields = {"env": st.none() | st.lists(VARIABLES, max_size=4), "newField": JSON}
    one = st.fixed_dictionaries({"name": st.sampled_from(names)}, optional=fields)
    return st.lists(one, unique_by=lambda each: each["name"], max_size=3, **size)


ANNOTATIONS = {
    "pillion.dev/servers": st.sampled_from(["", "a", "b, a", "$(X)"]),
    "pillion.dev/agent": st.just("writer"),
    "pillion.dev/proxy-port": st.just(" 9000"),
    "pillion.dev/config-revision": st.just("abc"),
    "other.example/a~b": st.text(max_size=3),
}
METADATA = {
    "labels": st.sampled_from([None, {}, {"app": "a"}, {"pillion.dev/injected": "true"}]),
    "annotations": st.none() | st.fixed_dictionaries({}, optional=ANNOTATIONS),
}
SPEC = {
    "initContainers": st.none() | containers(["istio-init", "linkerd-proxy", "prepare"]),
    "volumes": st.sampled_from([None, [], [{"name": "data", "newSource": {}}]]),
    "newField": JSON,
}
PODS = st.fixed_dictionaries(
    {
        "spec": st.fixed_dictionaries(
            {"containers": containers(["agent", "logs", "istio-proxy"], min_size=1)}, optional=SPEC
        )
    },
    optional={"metadata": st.none() | st.fixed_dictionaries({}, optional=METADATA)},
)


def survives(before, after):
    """Whether everything in `before` is still in `after`, in order, but for an adopted value."""
    if isinstance(before, dict):
        adopted = {"value"} if str(before.get("name")) in ADOPTED else set()
        return isinstance(after, dict) and all(
            key in after and survives(before[key], after[key]) for key in before.keys() - adopted
        )
    if isinstance(before, list):
        rest = iter(after)
        return all(any(survives(item, other) for other in rest) for item in before)
    return before is None or before == after


@given(PODS)
def test_a_patch_only_adds_and_leaves_newer_fields_alone(raw):
    untouched = copy.deepcopy(raw)
    patch = json.loads(json.dumps(decide(raw).patch))
    patched = jsonpatch.apply_patch(raw, patch)
    assert raw == untouched
    assert {operation["op"] for operation in patch} == {"add"}
    assert survives(raw, patched)
    assert patched["metadata"]["labels"]["pillion.dev/injected"] == "true"


@given(PODS)
def test_a_second_pass_changes_nothing(raw):
    second = decide(inject(raw))
    assert (second.patch, second.warnings, second.skipped) == ([], [], Skip.ALREADY_INJECTED)


def places(value, path=()):
    children = enumerate(value) if isinstance(value, list) else ()
    for key, child in value.items() if isinstance(value, dict) else children:
        yield (*path, key)
        yield from places(child, (*path, key))


@settings(max_examples=150)
@given(PODS, st.booleans(), st.integers(0, 1000), JSON)
def test_any_value_anywhere_gets_a_patch_that_applies_or_a_clear_error(raw, again, choice, value):
    raw = json.loads(json.dumps(inject(raw) if again else raw))
    paths = list(places(raw))
    *above, last = paths[choice % len(paths)]
    parent = raw
    for key in above:
        parent = parent[key]
    parent[last] = value
    with contextlib.suppress(PillionError):
        assert decide(inject(raw)).patch == []


@given(
    st.sampled_from(["servers", "agent", "wait-for", "proxy-port", "proxy-cpu-limit"]), st.text()
)
def test_any_annotation_is_honoured_or_refused_in_one_printable_line(key, value):
    try:
        assert decide(pod(ask={key: value})).patch
    except PillionError as error:
        assert str(error).isprintable()
        assert f"pillion.dev/{key}" in str(error)


@given(st.text("$()X"))
def test_escaped_text_reaches_the_container_unchanged(text):
    assert expansion.expand(expansion.escape(text), lambda name: "expanded") == text
