import contextlib

import pytest

from pillion_core import server_list
from pillion_runtime.agent import settings
from pillion_runtime.agent.solver import Solver
from pillion_runtime.agent.task import Task
from tests.agent.model import ScriptedModel
from tests.agent.redis_server import RedisServer
from tests.agent.tool_server import ToolServer


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def store(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def tool_server():
    """Starts a ToolServer that ends with the test."""
    started = []

    def start(*arguments, **tools):
        started.append(ToolServer(*arguments, **tools).start())
        return started[-1]

    yield start
    for server in started:
        server.stop(wait=False)


class Agent:
    """The agent in this process, with its warnings and steps at hand."""

    def __init__(self, variables):
        self.warnings, self.steps = [], []
        self.solver = Solver(settings.for_one_task(variables), self.warnings.append)

    async def ask(self, prompt="go", overrides=None):
        await self.solver.connect()
        self.answer = await self.solver.solve(Task(prompt, overrides or {}), self.steps.append)
        return self.answer.text


@pytest.fixture
async def new_agent(model):
    async with contextlib.AsyncExitStack() as stack:

        def create(servers=None, provider="openai", **variables):
            entries = [server_list.InlineServer(n, s.url) for n, s in (servers or {}).items()]
            given = {"AGENT_MCP_SERVERS": server_list.dumps(entries), **variables}
            agent = Agent(model.variables(provider) | given)
            stack.push_async_callback(agent.solver.aclose)
            return agent

        yield create
