"""The agent's attempt does not time out while a person decides."""

import asyncio

import pytest

from pillion_runtime.agent import clock
from tests.agent.model import call, steps
from tests.support.person import Person
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

AS_ANN = {"docs": {"Authorization": "Bearer token-of-ann"}}


async def test_the_clock_runs_again_only_when_the_last_held_call_is_released():
    outlasted = []
    with pytest.raises(TimeoutError):
        async with clock.limit(0.001, print):
            own = clock.current.get()
            for held in "ab":
                own.stop(held, "it waits")
            for held in "ab":
                await asyncio.sleep(0.01)
                outlasted.append(held)
                own.resume(held)
            await asyncio.Event().wait()
    assert outlasted == ["a", "b"]


async def test_the_attempts_clock_stops_for_the_wait_alone(
    new_agent, model, tool_server, monkeypatch
):
    timeouts, has_deadline = [], []
    real = clock.Clock
    monkeypatch.setattr(clock, "Clock", lambda *it: timeouts.append(it[0]) or real(*it))

    async def delete(*_):
        has_deadline.append(await eventually(timeouts[-1].when, "the clock to run again") > 0)
        return "deleted"

    server = tool_server(delete=delete, own_delete=delete)
    server.visible = lambda name, headers: name == "delete" or "authorization" in headers
    entry = {"name": "docs", "url": server.url, "tools": {"gates": [{"tools": ["*delete"]}]}}
    with Person() as person, Proxy([entry], person.flag, "--wait-for=docs", **person.options) as it:
        agent = new_agent(AGENT_MCP_URL=f"{it.url}/mcp")
        # The second tool is listed for that run alone, so the sidecar's status does not have it.
        for tool, overrides in (("docs__delete", None), ("docs__own_delete", AS_ANN)):
            model.script = steps(call((tool, {})))
            asking = asyncio.create_task(agent.ask(overrides=overrides))
            name = await person.asked()
            step = f"  waiting for approval: {name}"
            await eventually(lambda step=step: step in agent.steps, step)
            assert timeouts[-1].when() is None
            await person.approve()
            assert await asking == "deleted"
    assert has_deadline == [True, True]
