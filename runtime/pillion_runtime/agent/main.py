"""The ways to run the agent: as a queue worker, as an executor of Queries, or for one task."""

import asyncio
import contextlib
import signal
from collections.abc import Callable

from pillion_core import log
from pillion_runtime.agent import health
from pillion_runtime.agent.errors import TaskError, ToolsUnavailableError
from pillion_runtime.agent.queue.queries import QuerySource
from pillion_runtime.agent.queue.source import QueueError
from pillion_runtime.agent.queue.worker import Worker
from pillion_runtime.agent.settings import AgentSettings, WorkerSettings
from pillion_runtime.agent.solver import Solver
from pillion_runtime.agent.task import Answer, Report, Task


async def work(agent: AgentSettings, settings: WorkerSettings) -> None:
    # Only this way of running pays for loading Redis's client.
    from pillion_runtime.agent.queue import client
    from pillion_runtime.agent.queue.streams import RedisSource

    async with (
        contextlib.aclosing(client.connect(settings.queue_url)) as connection,
        contextlib.aclosing(Solver(agent, log.warning)) as solver,
    ):
        worker = Worker(RedisSource(connection, settings), solver, settings)
        _on_signals(worker.stop)
        async with health.serve(settings.health_host, settings.health_port, worker.why_unready):
            # The worker asks Redis only once it has tools, which may take long.
            with contextlib.suppress(QueueError), client.redis_errors():
                await client.refuse_cluster(connection, settings.stream)
            await worker.run()


async def run_queries(agent: AgentSettings, settings: WorkerSettings) -> None:
    assert agent.sidecar_url
    async with (
        contextlib.aclosing(QuerySource(agent.sidecar_url)) as source,
        contextlib.aclosing(Solver(agent, log.warning, for_queries=True)) as solver,
    ):
        worker = Worker(source, solver, settings)

        def stop() -> None:
            worker.stop()
            source.stop_waiting()

        _on_signals(stop)
        async with health.serve(settings.health_host, settings.health_port, worker.why_unready):
            await worker.run()


async def answer_once(agent: AgentSettings, task: Task, report: Report) -> Answer:
    async with contextlib.aclosing(Solver(agent, report, for_queries=bool(task.target))) as solver:
        await _wait_for_tools(solver, agent.timeout)
        async with solver.start(task, report) as run:
            try:
                return await run.attempt()
            except ToolsUnavailableError:
                await _wait_for_tools(solver, agent.timeout)
            return await run.attempt()


def _on_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)


async def _wait_for_tools(solver: Solver, seconds: float) -> None:
    try:
        await asyncio.wait_for(solver.connect(), seconds)
    except TimeoutError:
        cause = f": {solver.obstacle}" if solver.obstacle else ""
        raise TaskError(f"no tools after {seconds:g} s (AGENT_TIMEOUT_SECONDS){cause}") from None
