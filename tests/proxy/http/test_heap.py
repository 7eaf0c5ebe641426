"""What a failed call leaves behind is freed, however few objects that is."""

import asyncio
import gc
import weakref

import pytest

from pillion_core.server_errors import Unauthorized
from pillion_runtime.proxy.http import heap


class Message:
    pass


def fail(message, error):
    """Leaves a cycle: the frame holds the error, whose traceback holds the frame."""
    try:
        raise error
    except Unauthorized:
        return weakref.ref(message)


@pytest.fixture(autouse=True)
def no_automatic_collection():
    gc.disable()
    yield
    gc.enable()


async def test_a_large_request_has_its_cycles_collected():
    message = fail(Message(), Unauthorized(401))
    heap.let_go(heap.COLLECT_AFTER_BYTES)
    assert message() is not None
    await asyncio.sleep(0)
    assert message() is None


def test_a_sweep_collects_what_small_requests_left():
    messages = [fail(Message(), Unauthorized(401)) for _ in range(50)]
    assert all(message() for message in messages)
    heap.Sweeper().sweep(0)
    assert not any(message() for message in messages)


def test_a_collection_that_was_put_off_is_made_up_for():
    sweeper, message = heap.Sweeper(), Message()
    message.itself, others = message, [Message() for _ in range(100)]
    sweeper.sweep(0)
    message = weakref.ref(message)
    others += [Message() for _ in range(200)]
    sweeper.sweep(0)
    assert message() is not None
    sweeper.sweep(3600)
    assert message() is None


def test_an_error_that_is_kept_holds_no_message():
    error = Unauthorized(401, challenges=["Bearer"])
    message, kept, text = fail(Message(), error), error.detached(), str(error)
    del error
    gc.collect()
    assert message() is None
    assert (type(kept), str(kept), kept.challenges) == (Unauthorized, text, ["Bearer"])
