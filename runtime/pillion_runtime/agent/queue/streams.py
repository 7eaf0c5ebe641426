"""The task queue on Redis Streams.

The consumer group's pending list says who has which task:

- A task's entry stays in its stream until the task ends, so a retry keeps its id, and its overrides
  and its user's JWT are never copied.
- An entry's idle time is its lease. A worker resets it while it works, and any worker takes an
  entry that has been idle for a whole lease.
- An entry's delivery count is its attempt. With the consumer's name it proves who holds the task.
- A task that waits for a retry is held by nobody, with an idle time that runs out when it is due.

A hash beside the stream holds, for each unfinished task, its calls that are unsafe to repeat.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import redis.asyncio

from pillion_runtime.agent import task
from pillion_runtime.agent.queue import client
from pillion_runtime.agent.queue.source import Delivery, Outcome, QueueError
from pillion_runtime.agent.settings import WorkerSettings

GROUP = "agent-workers"
# The consumer of tasks that nobody holds. No pod can have this name.
WAITING = "(waiting)"
_FORGET_CONSUMER_AFTER_MS = 60 * 60 * 1000

_PRELUDE = f"""
local stream, writes, group = KEYS[1], KEYS[2], '{GROUP}'
local function exists(id) return #redis.call('XRANGE', stream, id, id) > 0 end
local function pending(id) return redis.call('XPENDING', stream, group, id, id, 1)[1] end
local function holds(consumer, id, attempt)
  local entry = pending(id)
  return entry and entry[2] == consumer and entry[4] == tonumber(attempt)
end
"""

# Each rollout brings new pod names, and Redis never forgets a consumer by itself. A task that was
# deleted while nobody held it leaves its record of calls behind.
_FORGET = f"""
for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
  if consumer[4] == 0 and consumer[6] > {_FORGET_CONSUMER_AFTER_MS} then
    redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer[2])
  end
end
for _, id in ipairs(redis.call('HKEYS', writes)) do
  if not exists(id) then redis.call('HDEL', writes, id) end
end
"""

_RECLAIM = """
local consumer, lease, count = unpack(ARGV)
local claimed = {}
for _, idle in ipairs(redis.call('XPENDING', stream, group, 'IDLE', lease, '-', '+', count)) do
  local entry = redis.call('XCLAIM', stream, group, consumer, 0, idle[1])[1]
  if entry then
    table.insert(claimed, {idle[1], entry[2], idle[4] + 1})
  else
    redis.call('XACK', stream, group, idle[1])
    redis.call('HDEL', writes, idle[1])
  end
end
return claimed
"""

_RENEW = """
local lost = {}
for i = 2, #ARGV, 2 do
  if not (holds(ARGV[1], ARGV[i], ARGV[i + 1])
      and redis.call('XCLAIM', stream, group, ARGV[1], 0, ARGV[i], 'JUSTID')[1]) then
    table.insert(lost, i / 2 - 1)
  end
end
return lost
"""

_RECORD = """
local consumer, id, attempt, calls = unpack(ARGV)
if not (holds(consumer, id, attempt) and exists(id)) then return 0 end
redis.call('HSET', writes, id, calls)
return 1
"""

_RELEASE = f"""
local consumer, id, attempt, idle, spent = unpack(ARGV)
if not exists(id) then redis.call('HDEL', writes, id) end
if not holds(consumer, id, attempt) then return 0 end
redis.call('XCLAIM', stream, group, '{WAITING}', 0, id, 'IDLE', idle, 'RETRYCOUNT', spent, 'JUSTID')
return 1
"""

# A script is not rolled back, so the one step that Redis may refuse, XADD, comes first.
_END = """
local consumer, id, attempt, fenced = unpack(ARGV, 1, 4)
if not exists(id) then
  redis.call('XACK', stream, group, id)
  redis.call('HDEL', writes, id)
  return 0
end
if not pending(id) or (fenced == '1' and not holds(consumer, id, attempt)) then return 0 end
redis.call('XADD', KEYS[3], '*', 'task_id', id, unpack(ARGV, 5))
redis.call('XACK', stream, group, id)
redis.call('XDEL', stream, id)
redis.call('HDEL', writes, id)
return 1
"""


class RedisSource:
    """The `TaskSource` for one consumer of a stream."""

    def __init__(self, connection: redis.asyncio.Redis, settings: WorkerSettings) -> None:
        self._redis = connection
        self._stream, self._consumer = settings.stream, settings.consumer
        self._writes = settings.stream + client.WRITES
        self._lease = settings.lease
        self._lease_ms = int(settings.lease * 1000)
        self._block = min(client.LONGEST_BLOCK, settings.lease / 5)
        self._has_joined = False
        self._reclaim_at = 0.0

    async def take(self, count: int) -> list[Delivery]:
        with self._errors():
            if not self._has_joined:
                await self._join()
            entries = await self._overdue(count) or await self._new(count)
            # Even a task that looks new may have run, if the consumer group was created anew.
            ids = [id for id, _, _ in entries]
            records: Any = await self._redis.hmget(self._writes, ids) if ids else []
        return [
            Delivery(
                id.decode(),
                {name.strip().lower(): value for name, value in fields},
                attempt,
                (record or b"").decode(errors="replace").splitlines(),
            )
            for (id, fields, attempt), record in zip(entries, records, strict=True)
        ]

    async def renew(self, held: Sequence[Delivery]) -> list[Delivery]:
        pairs = [part for delivery in held for part in (delivery.id, delivery.attempt)]
        with contextlib.suppress(client.GroupMissingError):
            return [held[index] for index in await self._script(_RENEW, *pairs)]
        return list(held)

    async def record(self, delivery: Delivery, writes: Sequence[str]) -> bool:
        return await self._change(_RECORD, delivery, "\n".join(writes))

    async def settle(self, delivery: Delivery, outcome: Outcome) -> bool:
        fields: dict[str, object]
        if answer := outcome.answer:
            fields = {
                "result": answer.text.encode(errors="replace"),
                "input_tokens": answer.input_tokens,
                "output_tokens": answer.output_tokens,
            }
        elif outcome.kind == "dead":
            fields = {
                "prompt": task.prompt_to_keep(delivery.fields),
                "error": (outcome.error or "").encode(errors="replace"),
                "attempt": outcome.attempts,
                **({"calls": "\n".join(outcome.writes)} if outcome.writes else {}),
            }
        else:
            idle = max(0, self._lease_ms - int(outcome.delay * 1000))
            return await self._change(_RELEASE, delivery, idle, outcome.attempts)
        # The first answer wins, even from a worker whose lease has lapsed.
        suffix, fenced = (client.RESULTS, 0) if answer else (client.DEAD, 1)
        flat = [part for pair in fields.items() for part in pair]
        return await self._change(_END, delivery, fenced, *flat, keys=[self._stream + suffix])

    async def _join(self) -> None:
        """Creates the group at the stream's start, so that earlier tasks are not skipped."""
        await client.refuse_cluster(self._redis, self._stream)
        try:
            await self._redis.xgroup_create(self._stream, GROUP, id="0", mkstream=True)
        except redis.ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise
        await self._script(_FORGET)
        self._has_joined = True

    async def _overdue(self, count: int) -> list[Any]:
        """Entries whose worker has gone silent, or whose retry is due."""
        if time.monotonic() < self._reclaim_at:
            return []
        if not (claimed := await self._script(_RECLAIM, self._lease_ms, count)):
            self._reclaim_at = time.monotonic() + self._block / 2
        return [(id, zip(flat[::2], flat[1::2], strict=True), n) for id, flat, n in claimed]

    async def _new(self, count: int) -> list[Any]:
        reply: Any = await self._redis.xreadgroup(
            GROUP, self._consumer, {self._stream: ">"}, count, block=int(self._block * 1000)
        )
        return [(id, fields.items(), 1) for _, entries in reply for id, fields in entries]

    async def _change(
        self, body: str, delivery: Delivery, *arguments: Any, keys: Sequence[str] = ()
    ) -> bool:
        with contextlib.suppress(client.GroupMissingError):
            return bool(
                await self._script(body, delivery.id, delivery.attempt, *arguments, keys=keys)
            )
        return False

    async def _script(self, body: str, *arguments: Any, keys: Sequence[str] = ()) -> Any:
        with self._errors():
            script = self._redis.register_script(_PRELUDE + body)
            return await script([self._stream, self._writes, *keys], [self._consumer, *arguments])

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with client.redis_errors():
                yield
        except QueueError:
            # A Redis that restarted without its data has no group.
            self._has_joined = False
            # Nobody could renew during an outage. Live workers get a lease's time to do so.
            self._reclaim_at = time.monotonic() + self._lease
            raise
