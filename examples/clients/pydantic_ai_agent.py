"""Pydantic AI: python pydantic_ai_agent.py PROVIDER:MODEL PROMPT"""

import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

model, prompt = sys.argv[1:]
agent = Agent(model, toolsets=[MCPToolset(os.environ["AGENT_MCP_URL"])])
print(agent.run_sync(prompt).output)
