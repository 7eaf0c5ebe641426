"""The OpenAI Agents SDK: python openai_agents_sdk.py MODEL PROMPT"""

import asyncio
import os
import sys

from agents import Agent, Runner, set_default_openai_api
from agents.mcp import MCPServerStreamableHttp

# Compatible servers speak this API too. OPENAI_BASE_URL names one.
set_default_openai_api("chat_completions")


async def main(model: str, prompt: str) -> None:
    async with MCPServerStreamableHttp(
        {"url": os.environ["AGENT_MCP_URL"]},
        # The default of 5 s would cut off slow tools, and the sidecar's retries.
        client_session_timeout_seconds=120,
    ) as tools:
        agent = Agent(name="researcher", model=model, mcp_servers=[tools])
        print((await Runner.run(agent, prompt)).final_output)


asyncio.run(main(*sys.argv[1:]))
