"""The two ways to run the agent: as a queue worker, or for one task."""

import asyncio
import contextlib
import signal

from pillion_core import log
from pillion_runtime.agent import health
from pillion_runtime.agent.errors import TaskError, ToolsUnavailableError
from pillion_runtime.agent.queue import client
from pillion_runtime.agent.queue.source import QueueError
from pillion_runtime.agent.queue.streams import RedisSource
from pillion_runtime.agent.queue.worker import Worker
from pillion_runtime.agent.settings import AgentSettings, WorkerSettings
from pillion_runtime.agent.solver import Solver
from pillion_runtime.agent.task import Answer, Report, Task


async def work(agent: AgentSettings, settings: WorkerSettings) -> None:
    async with (
        contextlib.aclosing(client.connect(settings.queue_url)) as connection,
        contextlib.aclosing(Solver(agent, log.warning)) as solver,
    ):
        worker = Worker(RedisSource(connection, settings), solver, settings)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, worker.stop)
        async with health.serve(settings.health_host, settings.health_port, worker.why_unready):
            # The worker asks Redis only once it has tools, which may take long.
            with contextlib.suppress(QueueError), client.redis_errors():
                await client.refuse_cluster(connection, settings.stream)
            await worker.run()


async def answer_once(agent: AgentSettings, task: Task, report: Report) -> Answer:
    async with contextlib.aclosing(Solver(agent, report)) as solver:
        await _wait_for_tools(solver, agent.timeout)
        async with solver.start(task, report) as run:
            try:
                return await run.attempt()
            except ToolsUnavailableError:
                await _wait_for_tools(solver, agent.timeout)
            return await run.attempt()


async def _wait_for_tools(solver: Solver, seconds: float) -> None:
    try:
        await asyncio.wait_for(solver.connect(), seconds)
    except TimeoutError:
        cause = f": {solver.obstacle}" if solver.obstacle else ""
        raise TaskError(f"no tools after {seconds:g} s (AGENT_TIMEOUT_SECONDS){cause}") from None
