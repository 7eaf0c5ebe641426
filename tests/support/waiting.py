"""Tests wait for a condition, never for a fixed time."""

import asyncio
import inspect
import time


def wait_until(condition, what="the condition", timeout=60, interval=0.05):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(interval)
    return value


async def eventually(condition, what="the condition", timeout=60, interval=0.02):
    """`wait_until` for async tests. The condition may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        await asyncio.sleep(interval)
