"""The producer's side of the queue: add a task, and wait for how it ends."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

import redis.asyncio

from pillion_core.text import visible
from pillion_runtime.agent import task
from pillion_runtime.agent.errors import TaskError
from pillion_runtime.agent.queue import client
from pillion_runtime.agent.queue.source import QueueError
from pillion_runtime.agent.task import Answer


@contextlib.asynccontextmanager
async def submit(
    url: str, stream: str, fields: dict[Any, Any]
) -> AsyncIterator[tuple[str, Callable[[], Awaitable[Answer]]]]:
    """Queues a task that a worker would accept. Yields its id and a way to wait for its answer."""
    async with contextlib.aclosing(client.connect(url)) as connection:
        task.parse(fields)
        with client.redis_errors():
            await client.refuse_cluster(connection, stream)
            # Waiting starts where the outcomes end now, so it misses none and reads no old one.
            cursors = {}
            for name in (stream + client.RESULTS, stream + client.DEAD):
                last: Any = await connection.xrevrange(name, count=1)
                cursors[name] = last[0][0] if last else b"0"
            id: Any = await connection.xadd(stream, fields)
        yield id.decode(), partial(_answer, connection, cursors, id)


async def _answer(connection: redis.asyncio.Redis, cursors: dict[Any, Any], id: bytes) -> Answer:
    """Waits for the task's end, through any outage of Redis."""
    block = int(client.LONGEST_BLOCK * 1000)
    while True:
        try:
            with client.redis_errors():
                batches: Any = await connection.xread(cursors, count=100, block=block)
        except QueueError:
            await asyncio.sleep(client.LONGEST_BLOCK)
            continue
        for stream, entries in batches:
            for position, fields in entries:
                cursors[stream.decode()] = position
                if fields.get(b"task_id") != id:
                    continue
                if stream.decode().endswith(client.DEAD):
                    reason = fields.get(b"error", b"").decode(errors="replace")
                    raise TaskError(f"task {id.decode()} failed: {visible(reason)}")
                return Answer(
                    fields.get(b"result", b"").decode(errors="replace"),
                    int(fields.get(b"input_tokens", 0)),
                    int(fields.get(b"output_tokens", 0)),
                )
