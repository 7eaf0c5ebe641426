"""However the bridge ends, no process of the server's is left."""

import asyncio
import signal
import sys

import pytest

from tests.bridge.bridges import error, is_running, messages, value
from tests.support.waiting import eventually

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")


async def exit_status(bridge):
    await eventually(lambda: bridge.popen.poll() is not None, "the bridge's exit")
    return bridge.popen.returncode


async def test_a_stopped_bridge_first_ends_servers_that_ignore_it_and_their_children(
    faulty, connect
):
    bridge = faulty(habits=["stubborn"])
    helper = await (await connect(bridge)).call("helper", detached=False)
    bridge.popen.terminate()
    assert await exit_status(bridge) == 0
    assert bridge.running() == []
    assert not is_running(helper)


async def test_the_servers_of_a_killed_bridge_are_ended_too(faulty, connect):
    bridge = faulty(habits=["stubborn"])
    helper = await (await connect(bridge)).call("helper", detached=False)
    assert len(bridge.running()) >= 2
    bridge.popen.kill()
    await eventually(lambda: not bridge.running() and not is_running(helper))


@on_linux
async def test_a_descendant_that_left_its_group_ends_with_the_bridge(faulty, connect):
    bridge = faulty()
    helper = await (await connect(bridge)).call("helper", detached=True)
    bridge.popen.send_signal(signal.SIGHUP)
    assert await exit_status(bridge) == 0
    assert not is_running(helper)


async def test_a_signal_during_the_first_start_ends_it(faulty, tmp_path):
    bridge = faulty(variables={"GATE": tmp_path / "never"})
    await eventually(bridge.running)
    bridge.popen.send_signal(signal.SIGINT)
    assert await exit_status(bridge) == 0
    assert bridge.running() == []


@pytest.mark.parametrize("is_hurried", [False, True])
async def test_a_call_in_flight_may_finish_unless_a_second_signal_comes(
    faulty, connect, tmp_path, is_hurried
):
    bridge, gate = faulty(), tmp_path / "gate"
    client = await connect(bridge)
    call = asyncio.create_task(client.attempt("wait", path=str(gate)))
    await eventually(lambda: bridge.journal("tools/call"))
    bridge.popen.terminate()
    await eventually(lambda: bridge.health() == 503)
    assert (await client.attempt("count")).status_code == 503
    if is_hurried:
        bridge.popen.terminate()
        assert "outcome is unknown" in error(await call)
    else:
        gate.touch()
        assert value(messages(await call)[-1]) is None
    assert await exit_status(bridge) == 0
