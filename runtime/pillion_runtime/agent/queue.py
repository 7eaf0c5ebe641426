"""The task queue on Redis Streams.

The consumer group's pending list says who has which task:

- A task's entry stays in its stream until the task ends, so a retry keeps its id and its overrides
  are never copied.
- An entry's idle time is its lease. A worker resets it while it works, and any worker takes an
  entry that has been idle for a whole lease.
- An entry's delivery count is its attempt. With the consumer's name it proves who holds the task.
- A task that waits for a retry is held by nobody, with an idle time that runs out when it is due.

A hash beside the stream holds, for each unfinished task, its calls that are unsafe to repeat.
"""

import contextlib
import re
import ssl
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import urlsplit

import redis.asyncio
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_runtime.agent.task import MAX_PROMPT_BYTES, Answer

GROUP = "agent-workers"
# No pod can have this name.
WAITING = "(waiting)"
LONGEST_BLOCK = 1.0
_FORGET_CONSUMER_AFTER_MS = 60 * 60 * 1000

# The two checks whose defaults changed in Python 3.13, set as `tls.align` sets them. The library
# takes no ready-made context.
_TLS_OPTIONS = {
    "ssl_include_verify_flags": [ssl.VERIFY_X509_PARTIAL_CHAIN],
    "ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT],
}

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


class QueueError(PillionError):
    """Redis cannot be reached, or refused a command."""


@dataclass(frozen=True, eq=False)
class Delivery:
    id: str
    fields: Mapping[bytes, bytes] = field(repr=False)
    attempt: int
    # The calls that earlier deliveries recorded as unsafe to repeat.
    writes: Sequence[str] = ()

    @classmethod
    def read(cls, id: bytes, pairs: Iterable[tuple[bytes, bytes]], attempt: int) -> "Delivery":
        return cls(id.decode(), {name.strip().lower(): value for name, value in pairs}, attempt)


@dataclass(frozen=True)
class Outcome:
    """What becomes of a task when a worker lets go of it."""

    kind: Literal["completed", "dead", "retried", "handed_back", "superseded"]
    # How many attempts the task has used up.
    attempts: int
    answer: Answer | None = None
    error: str | None = None
    # Seconds until the task is offered again.
    delay: float = 0
    # For a dead task, its calls that are unsafe to repeat.
    writes: Sequence[str] = ()


def results_stream(stream: str) -> str:
    return f"{stream}-results"


def dead_stream(stream: str) -> str:
    return f"{stream}-dead"


def connect(url: str) -> redis.asyncio.Redis:
    """A client for a Redis URL or `host:port`. It connects on first use."""
    try:
        pool = redis.asyncio.ConnectionPool(**_options(url if "://" in url else f"redis://{url}"))
        # The URL's options are only checked when a connection is made.
        pool.make_connection()  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, redis.RedisError):
        raise PillionError(
            "TASK_QUEUE_URL must be host:port or a redis://, rediss:// or unix:// URL, "
            "with any password percent-encoded"
        ) from None
    return redis.asyncio.Redis.from_pool(pool)


def _options(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    # The library would fall back on localhost and database 0, or take a password for the host.
    is_clear = parts.hostname and re.fullmatch(r"/?\d*/?", parts.path) and "@" not in parts.query
    if parts.fragment or not (is_clear or parts.scheme == "unix"):
        raise ValueError
    return {
        "socket_timeout": LONGEST_BLOCK + 9,
        "socket_connect_timeout": 5,
        "max_connections": 2000,
        **(_TLS_OPTIONS if parts.scheme == "rediss" else {}),
        **parse_url(url),
        # A silent resend could queue a task twice.
        "retry": Retry(NoBackoff(), 0),
        # These decide the shape of replies.
        "protocol": 2,
        "decode_responses": False,
    }


@contextlib.contextmanager
def redis_errors() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, OSError, UnicodeError) as error:
        raise QueueError(f"Redis: {visible(str(error), limit=300)}") from None


class Queue:
    """One worker's view of the queue."""

    def __init__(
        self, client: redis.asyncio.Redis, stream: str, consumer: str, lease: float
    ) -> None:
        self._redis = client
        self._stream = stream
        self._writes = f"{stream}-writes"
        self._consumer = consumer
        self._lease_ms = int(lease * 1000)

    async def join(self) -> None:
        """Creates the group at the stream's start, so that earlier tasks are not skipped."""
        with redis_errors():
            try:
                await self._redis.xgroup_create(self._stream, GROUP, id="0", mkstream=True)
            except redis.ResponseError as error:
                if "BUSYGROUP" not in str(error):
                    raise
        await self._script(_FORGET)

    async def take(self, count: int, wait: float) -> list[Delivery]:
        """New tasks. Waits up to `wait` seconds for the first."""
        with redis_errors():
            reply: Any = await self._redis.xreadgroup(
                GROUP, self._consumer, {self._stream: ">"}, count, block=int(wait * 1000) or None
            )
        return await self._with_writes(
            [Delivery.read(id, fields.items(), 1) for _, entries in reply for id, fields in entries]
        )

    async def reclaim(self, count: int) -> list[Delivery]:
        """Tasks whose worker has gone silent, or whose retry is due."""
        claimed = await self._script(_RECLAIM, self._consumer, self._lease_ms, count)
        return await self._with_writes(
            [
                Delivery.read(id, zip(flat[::2], flat[1::2], strict=True), attempt)
                for id, flat, attempt in claimed
            ]
        )

    async def renew(self, held: Sequence[Delivery]) -> list[Delivery]:
        """Extends the leases, and returns the tasks that are no longer this worker's."""
        pairs = [part for delivery in held for part in (delivery.id, str(delivery.attempt))]
        return [held[index] for index in await self._script(_RENEW, self._consumer, *pairs)]

    async def record(self, delivery: Delivery, writes: Sequence[str]) -> bool:
        """Keeps `writes` with the task. False if the task is no longer this worker's."""
        return bool(await self._script(_RECORD, *self._proof(delivery), "\n".join(writes)))

    async def settle(self, delivery: Delivery, outcome: Outcome) -> bool:
        """Ends the task or offers it again. False if it has ended or is another worker's."""
        fields: dict[str, object]
        if answer := outcome.answer:
            fields = {
                "result": answer.text.encode(errors="replace"),
                "input_tokens": answer.input_tokens,
                "output_tokens": answer.output_tokens,
            }
            # The first answer wins, even from a worker whose lease has lapsed.
            return await self._end(delivery, results_stream(self._stream), fields, fenced=False)
        if outcome.kind == "dead":
            fields = {
                "prompt": delivery.fields.get(b"prompt", b"")[:MAX_PROMPT_BYTES],
                "error": (outcome.error or "").encode(errors="replace"),
                "attempt": outcome.attempts,
                **({"calls": "\n".join(outcome.writes)} if outcome.writes else {}),
            }
            return await self._end(delivery, dead_stream(self._stream), fields, fenced=True)
        idle = max(0, self._lease_ms - int(outcome.delay * 1000))
        return bool(await self._script(_RELEASE, *self._proof(delivery), idle, outcome.attempts))

    async def _with_writes(self, taken: list[Delivery]) -> list[Delivery]:
        """Even a task that looks new may have run, if the consumer group was created anew."""
        with redis_errors():
            ids = [delivery.id for delivery in taken]
            records: Any = await self._redis.hmget(self._writes, ids) if ids else []
        return [
            replace(delivery, writes=(record or b"").decode(errors="replace").splitlines())
            for delivery, record in zip(taken, records, strict=True)
        ]

    async def _end(
        self, delivery: Delivery, target: str, fields: Mapping[str, object], *, fenced: bool
    ) -> bool:
        flat = [part for pair in fields.items() for part in pair]
        proof = self._proof(delivery)
        return bool(await self._script(_END, *proof, int(fenced), *flat, keys=[target]))

    def _proof(self, delivery: Delivery) -> tuple[str, str, int]:
        return self._consumer, delivery.id, delivery.attempt

    async def _script(self, body: str, *arguments: Any, keys: Sequence[str] = ()) -> Any:
        with redis_errors():
            script = self._redis.register_script(_PRELUDE + body)
            return await script([self._stream, self._writes, *keys], arguments)
