"""The work queue."""

import asyncio

from pillion_controller.machinery.loop import Loop
from tests.support.waiting import eventually


async def test_a_loop_coalesces_repeats_and_retries_a_key_that_fails():
    runs, release = [], asyncio.Event()

    async def work(key):
        runs.append(key[1])
        if key[1] == "slow":
            await release.wait()
        elif runs.count("broken") == 1:
            raise ZeroDivisionError

    loop = Loop("test", work)
    loop.add(("", "slow"))
    running = asyncio.create_task(loop.run())
    await eventually(lambda: runs)
    for name in ["slow"] * 50 + ["broken"]:
        loop.add(("", name))
    await eventually(lambda: runs.count("broken") == 2)
    assert runs.count("slow") == 1
    release.set()
    await eventually(lambda: runs.count("slow") == 2)
    running.cancel()
