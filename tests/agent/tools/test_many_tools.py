"""The agent behind a real proxy that has more tools, and longer results, than a model can take."""

import json
import re

import mcp_types as types
import pytest

from pillion_core.conventions import CALL_TOOL, READ_RESULT_TOOL, SEARCH_TOOL
from pillion_runtime.agent.errors import PermanentError
from pillion_runtime.agent.task import Task
from tests.agent.model import Say, call, fail, steps
from tests.agent.tool_server import ToolServer
from tests.support.proxy import Proxy

REPORT = "".join(f"{number} é😀 " for number in range(400))


@pytest.fixture(scope="module")
def server():
    fillers = {f"filler_{number}": None for number in range(130)}
    tools = {"weather": lambda a, _: f"sunny in {a['city']}", "erase": lambda *_: "erased"}
    server = ToolServer(**fillers, **tools, report=lambda *_: REPORT)
    server.hints["weather"] = types.ToolAnnotations(read_only_hint=True)
    yield server.start()
    server.stop(wait=False)


@pytest.fixture(scope="module")
def sidecar(server):
    with Proxy([{"name": "s", "url": server.url, "maxCharacters": 1000}], "--wait-for=s") as proxy:
        yield {"AGENT_MCP_URL": f"{proxy.url}/mcp"}


def through_search(name, **arguments):
    return CALL_TOOL, {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("provider", "characters", "why"),
    [("openai", "", "134 tools are more than"), ("anthropic", "2000", "the tools take")],
)
async def test_a_long_list_is_replaced_by_search(
    provider, characters, why, model, new_agent, sidecar
):
    model.script = steps(
        call((SEARCH_TOOL, {"query": "weather"})),
        call(through_search("s__weather", city="Oslo"), ("s__weather", {"city": "Rome"})),
    )
    agent = new_agent(provider=provider, AGENT_MAX_TOOL_LIST_CHARACTERS=characters, **sidecar)
    assert await agent.ask() == "sunny in Oslo | sunny in Rome"
    assert {tuple(r.tools) for r in model.requests} == {(SEARCH_TOOL, CALL_TOOL, READ_RESULT_TOOL)}
    assert json.loads(model.requests[1].results[0])["tools"][0]["name"] == "s__weather"
    assert agent.steps[0].startswith(f"using tool search: {why}")


async def test_a_list_is_sent_whole_until_the_api_refuses_its_size(model, new_agent, sidecar):
    refusal = fail(400, "the request exceeds the available context size")
    model.script = lambda request: refusal if len(request.tools) > 3 else Say("ok")
    assert await new_agent(provider="anthropic", **sidecar).ask() == "ok"
    assert [len(request.tools) for request in model.requests] == [134, 3]


async def test_with_no_sidecar_a_refused_list_fails_the_task(new_agent, server):
    with pytest.raises(PermanentError, match="128"):
        await new_agent({"s": server}).ask()


async def test_a_found_tool_is_a_read_or_a_write_by_its_own_hints(model, new_agent, sidecar):
    model.script = steps(
        call((SEARCH_TOOL, {"query": "weather erase"})),
        call(through_search("s__weather", city="Oslo"), through_search("s__erase")),
        call(through_search("s__report")),
    )
    agent, writes = new_agent(**sidecar), []

    async def announce(calls):
        writes.extend(calls)

    async with agent.solver.start(Task("go"), print, announce) as run:
        await run.attempt()
    assert writes == ["s__erase {}", f'{CALL_TOOL} {{"name": "s__report", "arguments": {{}}}}']


@pytest.mark.parametrize("limit", [50_000, 1000, 300])
async def test_a_model_that_follows_the_notes_reads_a_cut_result_whole(
    limit, model, new_agent, sidecar
):
    parts = []

    def read_on(request):
        if request.turn == 0:
            return call(("s__report", {}))
        part, note = request.results[0].split("\n")
        parts.append(part)
        place = re.search(r'id "(.+)" and offset (\d+)', note)
        return (
            call((READ_RESULT_TOOL, {"id": place[1], "offset": place[2]})) if place else Say(note)
        )

    model.script = read_on
    agent = new_agent(provider="anthropic", AGENT_MAX_RESULT_CHARACTERS=str(limit), **sidecar)
    assert "last part" in await agent.ask()
    assert "".join(parts) == REPORT
    assert max(map(len, parts)) == min(limit, 1000)
