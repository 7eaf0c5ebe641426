"""The producer's side of the queue: add a task, and wait for how it ends."""

import asyncio
from collections.abc import Mapping
from typing import Any

import redis.asyncio

from pillion_core.text import visible
from pillion_runtime.agent import queue, task
from pillion_runtime.agent.errors import TaskError
from pillion_runtime.agent.task import Answer


class Submission:
    def __init__(
        self, client: redis.asyncio.Redis, stream: str, id: str, cursors: dict[Any, Any]
    ) -> None:
        self._redis = client
        self._dead = queue.dead_stream(stream)
        self._cursors = cursors
        self.id = id

    async def answer(self) -> Answer:
        """Waits for the task's end, through any outage of Redis."""
        while True:
            try:
                with queue.redis_errors():
                    batches: Any = await self._redis.xread(
                        self._cursors, count=100, block=int(queue.LONGEST_BLOCK * 1000)
                    )
            except queue.QueueError:
                await asyncio.sleep(queue.LONGEST_BLOCK)
                continue
            for stream, entries in batches:
                for position, fields in entries:
                    self._cursors[stream.decode()] = position
                    if fields.get(b"task_id") == self.id.encode():
                        return self._read(stream.decode(), fields)

    def _read(self, stream: str, fields: Mapping[bytes, bytes]) -> Answer:
        if stream == self._dead:
            reason = fields.get(b"error", b"").decode(errors="replace")
            raise TaskError(f"task {self.id} failed: {visible(reason)}")
        return Answer(
            fields.get(b"result", b"").decode(errors="replace"),
            int(fields.get(b"input_tokens", 0)),
            int(fields.get(b"output_tokens", 0)),
        )


async def submit(client: redis.asyncio.Redis, stream: str, fields: dict[Any, Any]) -> Submission:
    """Queues a task, after the checks that a worker would make."""
    task.parse(fields)
    with queue.redis_errors():
        # Where the outcomes end now, so that waiting reads only later ones and misses none.
        cursors = {}
        for name in (queue.results_stream(stream), queue.dead_stream(stream)):
            last: Any = await client.xrevrange(name, count=1)
            cursors[name] = last[0][0] if last else b"0"
        id: Any = await client.xadd(stream, fields)
    return Submission(client, stream, id.decode(), cursors)
