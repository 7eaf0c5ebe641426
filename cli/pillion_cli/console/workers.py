"""Runs blocking work for the server's event loop."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable
from typing import TypeVar

from pillion_core.errors import PillionError

_Result = TypeVar("_Result")


class Busy(PillionError):
    """As much work is under way as the console allows."""


class Workers:
    """A bounded number of threads. Unlike an executor's, they do not hold up Ctrl-C."""

    def __init__(self, limit: int, what: str) -> None:
        self._free = threading.Semaphore(limit)
        self._refusal = f"{limit} {what} are under way already; wait for one to end"

    async def run(self, work: Callable[[], _Result]) -> _Result:
        if not self._free.acquire(blocking=False):
            raise Busy(self._refusal)
        outcome: concurrent.futures.Future[_Result] = concurrent.futures.Future()
        outcome.set_running_or_notify_cancel()
        threading.Thread(target=self._work, args=[work, outcome], daemon=True).start()
        return await asyncio.wrap_future(outcome)

    def _work(
        self, work: Callable[[], _Result], outcome: concurrent.futures.Future[_Result]
    ) -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)
        finally:
            self._free.release()
