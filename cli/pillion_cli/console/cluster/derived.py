"""Values that are worked out again only when that is needed."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class Memo(Generic[_Value]):
    """A function's last result, for as long as it is given the very same objects.

    While any of them is None, which means still loading, so is the result.
    """

    def __init__(self, function: Callable[..., _Value]) -> None:
        self._function = function
        self._inputs: tuple[Any, ...] = ()
        self._value: _Value | None = None

    def __call__(self, *inputs: Any) -> _Value | None:
        if any(each is None for each in inputs):
            return None
        if list(map(id, inputs)) != list(map(id, self._inputs)):
            value = self._function(*inputs)
            # An equal result stays the same object, so that what is made from it is kept too.
            self._inputs, self._value = inputs, self._value if value == self._value else value
        return self._value


class Background(Generic[_Value]):
    """The last result of slow work, which runs on a thread and never twice at once."""

    def __init__(self, work: Callable[[], _Value]) -> None:
        self._work, self._running = work, threading.Lock()
        self.value: _Value | None = None
        self._ended, self._took = -float("inf"), 0.0

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def is_older_than(self, seconds: float) -> bool:
        """Slow work counts as fresh for longer, so that it runs a tenth of the time at most."""
        return time.monotonic() - self._ended > max(seconds, 10 * self._took)

    def start(self) -> None:
        if self._running.acquire(blocking=False):
            threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        started = time.monotonic()
        try:
            # The client cancels its requests when the console ends.
            with contextlib.suppress(CancelledError):
                self.value = self._work()
        finally:
            self._ended = time.monotonic()
            self._took = self._ended - started
            self._running.release()
