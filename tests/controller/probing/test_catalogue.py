"""Reading the tools of servers that send too much, or too odd."""

import asyncio
import json

import pytest
from msgspec import Raw

from pillion_controller.probing import catalogue
from pillion_controller.probing.catalogue import Catalogue
from pillion_controller.render import tools
from pillion_core.config import ServerConfig
from pillion_core.mcp.digest import digest
from pillion_core.server_errors import ListingFailed
from pillion_kube.pins import record as records
from pillion_kube.resources.base import Metadata
from tests.controller.objects import MALFORMED_TOOLS
from tests.support.scripted import Scripted, tool
from tests.support.waiting import eventually


class Turns(asyncio.Semaphore):
    asked = 0

    async def acquire(self):
        self.asked += 1
        return await super().acquire()


@pytest.fixture(params=["modern", "legacy", "sse"])
async def server(request):
    started = await Scripted(request.param).start()
    yield started
    await started.stop()


def probe(server, turns):
    return asyncio.create_task(catalogue.probe(ServerConfig(**server.entry()), None, turns))


def in_small_pages(server):
    async def page(call):
        number = int(call.params.get("cursor", 0))
        more = {"nextCursor": str(number + 1)} if number < 39 else {}
        return {"tools": [tool(f"t{number}", description="x" * 20_000)], **more}

    server.always["tools/list"] = page


def in_one_page(server):
    server.tools = [tool(f"t{number}", description="x" * 50_000) for number in range(40)]


@pytest.mark.parametrize("serve", [in_small_pages, in_one_page])
async def test_only_a_large_listing_waits_for_a_turn_and_none_is_lost(server, serve):
    turns = Turns(0)
    assert (await probe(server, turns)).count == 1
    serve(server)
    abandoned, patient = probe(server, turns), probe(server, turns)
    await eventually(lambda: turns.asked == 2)
    assert not patient.done()
    abandoned.cancel()
    turns.release()
    assert (await patient).count == 40
    await asyncio.wait([abandoned])
    await turns.acquire()
    assert turns.locked()


def test_lists_inside_lists_are_refused_before_they_are_decoded():
    nested = b",".join([b"[" * 100 + b"]" * 100] * 6000)
    with pytest.raises(ListingFailed, match="500000 JSON values"):
        Catalogue.of({"a": {"name": "a", "inputSchema": Raw(b"[%s]" % nested)}})


def test_the_order_of_a_listing_is_no_change():
    a, b = tool("a"), tool("b")
    assert Catalogue.of({"a": a, "b": b}) == Catalogue.of({"b": b, "a": a})


@pytest.mark.parametrize("number", ["1e999", "9" * 400, "-" + "9" * 5000], ids=len)
def test_a_number_past_a_double_costs_only_that_tool_its_digest(number):
    odd = tool("odd", inputSchema={"maximum": Raw(number)})
    listing = Catalogue.of({"odd": odd, "plain": tool("plain")}).tools()
    made = tools.plan(Metadata(name="docs"), listing, {}, [], ()).create
    assert json.dumps(made[0]["spec"]["inputSchema"]) == '{"maximum": null}'
    record = records.observe(None, listing)
    assert (list(record.approved), record.pending) == (["plain"], {"odd": None})


async def test_malformed_definitions_are_pinned_as_the_server_sent_them(server):
    server.tools = MALFORMED_TOOLS
    record = records.observe(None, (await probe(server, Turns(1))).tools())
    assert record.approved == {each["name"]: digest(each) for each in MALFORMED_TOOLS}
    repaired = records.observe(record, [tool("empty"), tool("none")])
    assert repaired.pending.keys() == {"empty", "none"}
