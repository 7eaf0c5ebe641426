import asyncio
from dataclasses import dataclass

import pytest

from tests.support.person import Person
from tests.support.waiting import eventually


def gated(server, gate=None, **fields):
    """The server's entry, with a gate on its tool `delete`."""
    return server.entry(tools={"gates": [{"tools": ["delete"], **(gate or {})}]}, **fields)


@dataclass
class Gated:
    server: object
    proxy: object
    agent: object
    person: Person

    def call(self, arguments=None, agent=None, **options):
        """Starts a call of the gated tool."""
        agent = agent or self.agent
        agent.tasks.append(asyncio.create_task(agent.call("one__delete", arguments, **options)))
        return agent.tasks[-1]

    def sent(self):
        calls = self.server.got("tools/call")
        return [call.params["arguments"] for call in calls if call.params["name"] == "delete"]

    async def holds(self, count):
        async def agrees():
            metrics = await self.proxy.metrics()
            return metrics.get('pillion_proxy_held_calls{server="one"}') == count

        await eventually(agrees, f"{count} held calls")


@pytest.fixture
def start(rig):
    with Person() as person:

        async def start(era="legacy", server_era="legacy", gate=None, **fields):
            server = await rig.server(server_era, ("echo", "delete"))
            proxy = await rig.proxy([gated(server, gate, **fields)], person.flag, **person.options)
            agent = await rig.agent(proxy, era)
            await agent.names()
            return Gated(server, proxy, agent, person)

        yield start
