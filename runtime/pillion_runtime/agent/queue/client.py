"""The connection to Redis, and the names that workers and producers share."""

import contextlib
import re
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import redis.asyncio
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError, NoPermissionError

from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_runtime.agent.queue.source import QueueError

# Each follows the name of the task stream.
RESULTS, DEAD, WRITES = "-results", "-dead", "-writes"
LONGEST_BLOCK = 1.0
_CLUSTER_ERRORS = (ClusterCrossSlotError, ClusterDownError, AskError)
# The two checks whose defaults changed in Python 3.13, set as `tls.align` sets them. The library
# takes no ready-made context.
_TLS_OPTIONS = {
    "ssl_include_verify_flags": [ssl.VERIFY_X509_PARTIAL_CHAIN],
    "ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT],
}


class GroupMissingError(QueueError):
    """Redis has lost the consumer group, and with it every lease."""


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
    # Given an unclear URL, the library uses localhost or database 0, or reads a password as a host.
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


async def refuse_cluster(connection: redis.asyncio.Redis, stream: str) -> None:
    """Raises if a script could not reach all of the queue's keys. No retry would mend that."""
    try:
        await connection.exists(stream, *(stream + name for name in (RESULTS, DEAD, WRITES)))
    except NoPermissionError:
        # A producer's account need not have a right to all of the keys.
        return
    except redis.ResponseError as error:
        # A URL that names a database is refused in words alone.
        if isinstance(error, _CLUSTER_ERRORS) or "in cluster mode" in str(error):
            raise PillionError(
                "TASK_QUEUE_URL is a Redis Cluster, which cannot hold the queue, since one script "
                "writes several streams; use a Redis that is not in cluster mode"
            ) from None
        raise


@contextlib.contextmanager
def redis_errors() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, OSError, UnicodeError) as error:
        kind = GroupMissingError if "NOGROUP" in str(error) else QueueError
        raise kind(f"Redis: {visible(str(error), limit=300)}") from None
