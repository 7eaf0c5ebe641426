import asyncio
import contextlib

import pytest

from pillion_core import server_list
from pillion_runtime.agent import settings
from pillion_runtime.agent.queue import client
from pillion_runtime.agent.queue.streams import RedisSource
from pillion_runtime.agent.queue.worker import Worker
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
        self.variables = variables
        self.warnings, self.steps = [], []
        self.solver = Solver(settings.for_one_task(variables), self.warnings.append)

    async def ask(self, prompt="go", overrides=None, user=None):
        await self.solver.connect()
        task = Task(prompt, overrides or {}, user)
        async with self.solver.start(task, self.steps.append) as run:
            self.answer = await run.attempt()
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


@pytest.fixture
async def new_worker(new_agent, store):
    """Starts a whole worker in this process. It takes the arguments of `new_agent`."""
    async with contextlib.aclosing(client.connect(store.url)) as connection:
        workers = []

        def start(*arguments, **variables):
            given = {
                "TASK_QUEUE_URL": store.url,
                "POD_NAME": f"worker-{len(workers)}",
                "AGENT_RETRY_DELAY_SECONDS": "0",
            }
            agent = new_agent(*arguments, **given | variables)
            own = settings.for_worker(agent.variables)[1]
            worker = Worker(RedisSource(connection, own), agent.solver, own)
            worker.warnings = agent.warnings
            worker.finished = asyncio.create_task(worker.run())
            workers.append(worker)
            return worker

        yield start
        for worker in workers:
            worker.stop()
            worker.stop()
        await asyncio.gather(*(worker.finished for worker in workers))
