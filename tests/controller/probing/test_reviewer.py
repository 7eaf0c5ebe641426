"""What a review makes of a listing when no record of pins is stored."""

import pytest

from pillion_controller.probing.hooks import Context
from pillion_controller.probing.reviewer import PENDING, Reviewer
from pillion_kube.resources.mcpserver import MCPServer
from tests.support.kube.manifests import mcp_server
from tests.support.scripted import tool


class EmptyApi:
    async def get(self, *_):
        return None

    async def create(self, kind, body):
        return body


async def test_a_case_twin_says_that_it_cannot_be_approved_and_only_a_leader_counts_it():
    reviewer = Reviewer(Context(EmptyApi(), lambda *_, **__: None, None))
    server = MCPServer.parse(mcp_server("docs"))
    states = await reviewer.review(server, [tool("search", Description="Other."), tool("plain")])
    assert list(states) == ["search"]
    assert "cannot be approved" in states["search"].message
    assert "letter case" in states["search"].message
    assert [sample.value for sample in PENDING.collect()[0].samples] == [1]
    reviewer.close()
    assert PENDING.collect()[0].samples == []


def listed_at(generation):
    available = {"type": "Available", "status": "False", "reason": "ClientCreationFailed"}
    return {"toolCount": 1, "conditions": [{**available, "observedGeneration": generation}]}


@pytest.mark.parametrize(
    ("annotations", "status", "is_lost"),
    [
        ({}, {}, False),
        ({}, listed_at(1), False),
        ({}, {**listed_at(2), "pillion": {"pinned": False}}, False),
        ({}, listed_at(2), True),
        ({}, {"pillion": {"pinned": True}}, True),
        ({"pillion.dev/pinned": "true"}, {}, True),
    ],
    ids=["new", "pin just set", "down since", "earlier release", "replaced", "from a backup"],
)
async def test_with_no_record_only_a_server_that_never_had_one_is_approved(
    annotations, status, is_lost
):
    manifest = mcp_server("docs", pillion={"tools": {"pin": True}}) | {"status": status}
    manifest["metadata"] |= {"generation": 2, "annotations": annotations}
    events = []
    reviewer = Reviewer(Context(EmptyApi(), lambda _, why, *a, **k: events.append(why), None))
    first = await reviewer.review(MCPServer.parse(manifest), [tool("search")])
    # The record that was just written is gone again, before the MCPServer shows anything of it.
    second = await reviewer.review(MCPServer.parse(manifest), [tool("search")])
    reviewer.close()
    assert (bool(first), list(second)) == (is_lost, ["search"])
    assert events == ["PinsLost" if is_lost else "ToolsPinned", "PinsLost"]
