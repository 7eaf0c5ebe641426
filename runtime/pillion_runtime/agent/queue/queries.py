"""Queries as the source of tasks. The pod's sidecar takes them, and keeps their leases.

It also puts each write on record before it sends it, and so decides with the broker whether a Query
may start over. Nothing of that depends on this container.
"""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urljoin

import aiohttp
import msgspec

from pillion_core import conventions, executor_api
from pillion_core.broker_api import MAX_WAIT_SECONDS
from pillion_core.executor_api import Result, Run, Take
from pillion_core.query_api import MAX_PLAN_BYTES, Usage
from pillion_core.text import visible
from pillion_runtime.agent.queue.source import Delivery, Outcome, QueueError
from pillion_runtime.agent.task import Task

_OUTCOMES: dict[str, Any] = {
    "completed": "done",
    "dead": "error",
    "retried": "failed",
    "handed_back": "handed-back",
}
# Beyond a request's own wait. The sidecar goes on asking a broker that is away for a part of it.
_ANSWER_SECONDS = 45
# The most that the sidecar takes in a request, less the room that JSON's escapes may need.
_MAX_CONTENT_CHARACTERS = 2 << 20
# A provider's own figures can be anything, and the sidecar would refuse the whole result.
_MAX_TOKENS = 1 << 48


class QuerySource:
    """A `TaskSource`. It owns the open answers by which this process holds its runs."""

    def __init__(self, sidecar_url: str) -> None:
        self._url = sidecar_url
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
            read_bufsize=4 * MAX_PLAN_BYTES,
        )
        self._holds: dict[Delivery, asyncio.Task[None]] = {}
        self._taking: asyncio.Task[list[Delivery]] | None = None
        # The first request does not wait, so that the pod is ready as soon as it can be.
        self._wait = 0

    async def take(self, count: int) -> list[Delivery]:
        taking = self._taking = asyncio.create_task(self._take())
        await asyncio.wait([taking])
        return [] if taking.cancelled() else taking.result()

    def stop_waiting(self) -> None:
        """Ends the wait for a Query, which is far longer than a worker's drain can spare."""
        if self._taking:
            self._taking.cancel()

    async def renew(self, held: Sequence[Delivery]) -> list[Delivery]:
        return [each for each in held if each in self._holds and self._holds[each].done()]

    async def record(self, delivery: Delivery, writes: Sequence[str]) -> bool:
        return not self._holds[delivery].done()

    async def settle(self, delivery: Delivery, outcome: Outcome) -> bool:
        hold, is_settled = self._holds[delivery], False
        if not hold.done():
            with _sidecar_errors():
                async with asyncio.timeout(_ANSWER_SECONDS):
                    answer = await self._post(executor_api.SETTLE_PATH, _result(delivery, outcome))
            answer.release()
            is_settled = answer.status == 204
        self._holds.pop(delivery).cancel()
        return is_settled

    async def aclose(self) -> None:
        self.stop_waiting()
        await self._http.close()

    async def _take(self) -> list[Delivery]:
        wait, self._wait = self._wait, 0
        with _sidecar_errors(), contextlib.ExitStack() as unless_held:
            async with asyncio.timeout(wait + _ANSWER_SECONDS):
                answer = await self._post(executor_api.TAKE_PATH, Take(wait))
                unless_held.callback(answer.release)
                event = None if answer.status == 204 else await answer.content.readuntil(b"\n\n")
            self._wait = MAX_WAIT_SECONDS
            if event is None:
                return []
            run = msgspec.json.decode(event.partition(b"data:")[2], type=Run)
            unless_held.pop_all()
        task = Task(run.input, target=run.type, run_id=run.id)
        delivery = Delivery(run.query, {}, run.attempt, (), task)
        self._holds[delivery] = asyncio.create_task(_hold(answer))
        return [delivery]

    async def _post(self, path: str, message: object) -> aiohttp.ClientResponse:
        answer = await self._http.post(
            urljoin(self._url, path),
            data=msgspec.json.encode(message),
            headers={"Content-Type": "application/json"},
            allow_redirects=False,
        )
        if answer.status in (200, 204, 410):
            return answer
        async with answer:
            if answer.status == 404:
                annotation = conventions.AGENTS_ANNOTATION
                raise QueueError(f"the sidecar runs no Queries; annotate the pod with {annotation}")
            raise QueueError(visible(str((await answer.json())["error"]["message"]), limit=500))


async def _hold(answer: aiohttp.ClientResponse) -> None:
    """Ends when the run does, or the sidecar."""
    with contextlib.suppress(aiohttp.ClientError):
        async with answer:
            await answer.read()


def _result(delivery: Delivery, outcome: Outcome) -> Result:
    assert delivery.task
    spent = delivery.task.spent
    text = outcome.answer.text if outcome.answer else outcome.error or "its executor had to stop"
    return Result(
        delivery.task.run_id,
        _OUTCOMES[outcome.kind],
        text[:_MAX_CONTENT_CHARACTERS].encode(errors="replace").decode(),
        Usage(
            *(
                min(max(count, 0), _MAX_TOKENS)
                for count in (spent.input, spent.output, spent.cached)
            )
        ),
        min(outcome.delay, 3600),
    )


@contextlib.contextmanager
def _sidecar_errors() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
        raise QueueError(
            f"no usable answer from the sidecar at {conventions.URL_VARIABLE}"
        ) from None
