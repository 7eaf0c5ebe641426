"""A real proxy whose config is rendered from manifests, with a person to ask."""

import asyncio
from dataclasses import dataclass

import msgspec
import pytest

from tests.controller import objects
from tests.controller.render import files
from tests.support.kube.manifests import mcp_server
from tests.support.person import Person


def rendered(server, policy, bodies, **pillion):
    """The entries of server "one" with that policy, where each tool has a Tool of its name."""
    manifest = mcp_server("one", url=server.url, pillion={"tools": policy or {}, **pillion})
    written = {body["metadata"]["name"] for body in bodies if body["kind"] == "Tool"}
    names = (tool["name"] for tool in server.tools if tool["name"] not in written)
    tools = (objects.tool(name, "one", name) for name in names)
    config = msgspec.to_builtins(files.render(manifest, *tools, *bodies).config)
    return config["servers"], config.get("agents", ())


@dataclass
class Pod:
    server: object
    proxy: object
    agent: object
    person: Person

    def sent(self):
        return [call.params["arguments"] for call in self.server.got("tools/call")]

    def start(self, name, arguments=None):
        self.agent.tasks.append(asyncio.create_task(self.agent.call(name, arguments)))
        return self.agent.tasks[-1]

    async def call_raw(self, name, arguments):
        """Calls with arguments that are given as JSON text."""
        body = f'{{"name": "{name}", "arguments": {arguments}}}'
        async with self.agent.http.post(
            f"{self.proxy.url}/mcp/tools/call",
            data=body,
            headers={"Content-Type": "application/json"},
        ) as reply:
            return {"result": await reply.json()}

    async def change(self, policy=None, *bodies, **pillion):
        await self.proxy.reconfigure(*rendered(self.server, policy, bodies, **pillion))


@pytest.fixture
def pod(rig):
    """Starts one. It is bound to the Agent "a", if the manifests have it."""
    with Person() as person:

        async def start(policy=None, *bodies, tools=("echo", "push"), era="legacy", **pillion):
            server = await rig.server(era, tools)
            servers, agents = await asyncio.to_thread(rendered, server, policy, bodies, **pillion)
            flags = [person.flag, *(["--agent=a"] if agents else [])]
            proxy = await rig.proxy(servers, *flags, agents=agents, **person.options)
            agent = await rig.agent(proxy, era)
            await agent.names()
            return Pod(server, proxy, agent, person)

        yield start
