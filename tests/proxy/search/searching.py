"""Searching and calling as an agent does."""

import json

from tests.proxy.agents import text_of

SEARCH, CALL = "pillion__search_tools", "pillion__call_tool"
ON = {"Pillion-Tool-Search": "enabled"}


async def definitions(agent, query, **options):
    answer = await agent.call(SEARCH, {"query": query}, **options)
    structured = answer["result"]["structuredContent"]
    assert json.loads(text_of(answer)) == structured
    return structured["tools"]


async def found(agent, query, **options):
    return [tool["name"] for tool in await definitions(agent, query, **options)]


async def through(agent, name, arguments=None, **options):
    return await agent.call(CALL, {"name": name, "arguments": arguments}, **options)
