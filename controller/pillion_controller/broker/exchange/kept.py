"""Results that are kept for a while, and are worked out once for all who wait for them."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from pillion_core.background import spawn

_Value = TypeVar("_Value")


class Result(NamedTuple, Generic[_Value]):
    """A value, for how long it is kept, and how much of the capacity it takes."""

    value: _Value
    seconds: float
    size: int = 1


class Kept(Generic[_Value]):
    """Owns results up to a capacity. Those that were used longest ago go first."""

    def __init__(self, capacity: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._room, self._clock = capacity, clock
        # With the time at which each one ends. The one that was used last is last.
        self._results: dict[Hashable, tuple[float, Result[_Value]]] = {}
        self._pending: dict[Hashable, asyncio.Task[_Value]] = {}

    async def get(
        self,
        key: Hashable,
        make: Callable[[], Coroutine[Any, Any, Result[_Value]]],
        is_usable: Callable[[_Value], bool] = lambda _: True,
    ) -> _Value:
        """The kept value, or else a new one. A caller that gives up does not stop the work."""
        if key in self._results:
            until, result = self._results[key] = self._results.pop(key)
            if self._clock() < until and is_usable(result.value):
                return result.value
            self._drop(key)
        if key not in self._pending:
            self._pending[key] = spawn(self._make(key, make))
        return await asyncio.shield(self._pending[key])

    async def _make(
        self, key: Hashable, make: Callable[[], Coroutine[Any, Any, Result[_Value]]]
    ) -> _Value:
        try:
            result = await make()
        finally:
            del self._pending[key]
        now = self._clock()
        self._results[key] = now + result.seconds, result
        self._room -= result.size
        while self._results:
            oldest, (until, _) = next(iter(self._results.items()))
            if self._room >= 0 and until > now:
                break
            self._drop(oldest)
        return result.value

    def _drop(self, key: Hashable) -> None:
        self._room += self._results.pop(key)[1].size
