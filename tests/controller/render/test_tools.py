"""The Tools that a listing calls for."""

import json
import re

from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.render import tools
from pillion_kube.resources.base import NAME_PATTERN, Metadata
from pillion_kube.resources.tool import Tool, ToolStatus

SERVER = Metadata(name="docs", namespace="team", uid="1")
NAMES = st.sets(
    st.one_of(st.text("aB_-.", min_size=1, max_size=3), st.text(min_size=1)), max_size=9
)


def apply(existing, listing, server=SERVER, states=None):
    """The Tools by name after a plan, and the plan."""
    owned = [tools.outline(tool) for tool in existing.values()]
    plan = tools.plan(server, listing, states or {}, owned, existing)
    gone = {old["metadata"]["name"] for old in plan.delete}
    written = [*plan.create, *(new for _, new in plan.update)]
    after = {name: tool for name, tool in existing.items() if name not in gone}
    return after | {tool["metadata"]["name"]: tool for tool in written}, plan


def listed(names):
    return [{"name": name} for name in names]


def bindings(made):
    return {name: tool["spec"]["mcp"]["toolName"] for name, tool in made.items()}


def test_names_are_arks_unless_they_collide_or_are_invalid():
    chosen = tools.names("docs", ["Get_Page", "a-b", "a_b", "ns:x", "mine"], {"docs-mine"})
    assert chosen == {
        "Get_Page": "docs-get-page",
        "a-b": "docs-a-b",
        "a_b": "docs-a-b-e8f9caab",
        "ns:x": "docs-ns-x-70e5d65b",
        "mine": "docs-mine-13f02806",
    }


@given(st.sampled_from(["docs", "a.b", "x" * 253]), NAMES)
def test_every_tool_gets_a_valid_name_of_its_own_in_any_order(server, names):
    chosen = tools.names(server, sorted(names), ())
    assert chosen == tools.names(server, sorted(names, reverse=True), ())
    assert len(set(chosen.values())) == len(names)
    assert all(re.fullmatch(NAME_PATTERN, name) and len(name) <= 253 for name in chosen.values())


@given(NAMES, NAMES)
def test_a_tool_is_never_bound_to_another_and_a_second_pass_writes_nothing(first, second):
    before, _ = apply({}, listed(first))
    after, _ = apply(before, listed(second))
    assert sorted(bindings(after).values()) == sorted(second)
    assert all(bindings(before)[name] == bindings(after)[name] for name in before.keys() & after)
    assert apply(after, listed(second))[1] == tools.Plan()


def test_a_new_state_or_a_recreated_server_updates_the_tool():
    made, _ = apply({}, listed(["search"]))
    pending = {"search": ToolStatus(state="PendingApproval")}
    assert apply(made, listed(["search"]), states=pending)[0]["docs-search"]["status"] == {
        "state": "PendingApproval"
    }
    adopted, _ = apply(made, listed(["search"]), SERVER.model_copy(update={"uid": "2"}))
    assert adopted["docs-search"]["metadata"]["ownerReferences"][0]["uid"] == "2"


def test_an_edited_binding_is_restored_under_the_same_name():
    made, _ = apply({}, listed(["add", "search"]))
    made["docs-add"]["spec"]["mcp"]["toolName"] = "search"
    restored, _ = apply(made, listed(["add", "search"]))
    assert bindings(restored) == {"docs-add": "add", "docs-search": "search"}


def test_a_gate_outlasts_a_new_definition_and_the_tools_absence():
    made, _ = apply({}, listed(["delete"]))
    made["docs-delete"]["spec"]["approval"] = gate = {"required": True, "timeout": "1m"}
    changed = [{"name": "delete", "description": "Changed."}]
    for listing, state in [(changed, "Ready"), ([], "NotListed"), (changed, "Ready")]:
        made, _ = apply(made, listing)
        [kept] = made.values()
        assert (kept["spec"]["approval"], kept["status"]["state"]) == (gate, state)
        assert apply(made, listing)[1] == tools.Plan()
    del kept["spec"]["approval"]
    assert apply(made, changed)[0]["docs-delete"]["status"] == {"state": "Ready"}
    assert apply(made, [])[0] == {}


def test_whatever_a_server_sends_makes_a_valid_tool():
    listing = [
        {"name": "a", "description": 1, "inputSchema": [], "annotations": "x", "title": {}},
        {"name": "b", "description": "x" * 10**6, "inputSchema": {"enum": ["x" * 10**6]}},
        {"name": "c\ud800", "inputSchema": {"maximum": float("inf")}},
        {"name": "d", "annotations": {"readOnlyHint": "yes", "newHint": True}},
    ]
    long_name = SERVER.model_copy(update={"name": "s" * 100})
    made, _ = apply({}, listing, long_name)
    assert len(made) == 4
    for tool in made.values():
        assert len(Tool.parse(tool).metadata.labels["mcp/server"]) <= 63
        assert len(json.dumps(tool, allow_nan=False, ensure_ascii=False).encode()) < 50_000
    assert apply(made, listing, long_name)[1] == tools.Plan()


def test_a_name_that_no_tool_can_hold_is_never_sent_to_the_api_server():
    made, plan = apply({}, listed(["a", "x" * 1025]))
    assert list(made) == ["docs-a"]
    assert "1024 characters" in plan.shortfall


def test_past_the_limit_a_newcomer_pushes_out_no_tool(monkeypatch):
    monkeypatch.setattr(tools, "MAX_TOOLS", 2)
    made, _ = apply({}, listed("bc"))
    after, plan = apply(made, listed("abc"))
    assert after == made
    assert "only 2 tools" in plan.shortfall


def test_a_negative_zero_stored_as_zero_is_no_change():
    listing = [{"name": "a", "inputSchema": {"minimum": -0.0}}]
    made, _ = apply({}, listing)
    made["docs-a"]["spec"]["inputSchema"]["minimum"] = 0
    assert apply(made, listing)[1] == tools.Plan()
