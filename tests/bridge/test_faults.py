"""A server that is noisy, slow, broken or gone."""

import asyncio
import os
import signal
import sys

import pytest

from pillion_runtime.bridge.child.output import LINES_PER_PERIOD
from tests.bridge.bridges import FAULTY, Client, error, is_running
from tests.interop.eras import LEGACY, MODERN
from tests.support.processes import pillion
from tests.support.waiting import eventually

EITHER_ERA = pytest.mark.parametrize(("version", "habits"), [(LEGACY, []), (MODERN, ["modern"])])


async def test_banners_on_stdout_are_logged_and_skipped(faulty, connect):
    bridge = faulty(habits=["banners"])
    client = await connect(bridge)
    assert [await client.call("count"), await client.call("count")] == [1, 2]
    printed = {(line["stream"], line["text"]) for line in bridge.log("the server printed")}
    assert {("stdout", "Working..."), ("stdout", "[1, 2]")} <= printed


@pytest.mark.parametrize("text", ["a line of noise\n", "no line end here"])
async def test_a_flood_on_stderr_blocks_nothing_and_does_not_fill_the_log(faulty, connect, text):
    bridge = faulty()
    client = await connect(bridge)
    assert await client.call("stderr", text=text, times=1 << 20) == 16 << 20
    await client.leave()
    if text.endswith("\n"):
        await eventually(lambda: bridge.log("the server printed more than is logged"))
    assert (
        0 < len(await eventually(lambda: bridge.log("the server printed"))) < 5 * LINES_PER_PERIOD
    )


async def test_lines_of_10_mib_pass_both_ways(faulty, connect):
    client = await connect(faulty())
    texts = [letter * (10 << 20) for letter in "ab"]
    assert await asyncio.gather(*(client.call("echo", text=text) for text in texts)) == texts


async def test_an_answer_that_cannot_pass_fails_only_its_own_call(faulty, connect):
    client = await connect(faulty())
    assert await client.call("count") == 1
    assert "limit of 16 MiB" in error(await client.attempt("large", size=17 << 20))
    assert "not valid JSON-RPC" in error(await client.attempt("not_a_number"))
    assert await client.call("count") == 2


async def test_large_requests_in_flight_are_limited_together(faulty, connect, tmp_path):
    bridge, gate = faulty(), tmp_path / "gate"
    client, calls = await connect(bridge), []
    arguments = {"path": str(gate), "padding": "x" * (15 << 20)}
    for _ in range(4):
        calls.append(asyncio.create_task(client.call("wait", **arguments)))
        await eventually(lambda: len(bridge.journal("large")) == len(calls))
    assert "would pass 64 MiB" in error(await client.attempt("wait", **arguments))
    gate.touch()
    assert await asyncio.gather(*calls) == [None] * 4


async def test_a_server_that_stops_reading_holds_up_only_its_own_session(faulty, connect):
    bridge = faulty()
    stuck = await connect(bridge)
    os.kill(await stuck.call("pid"), signal.SIGSTOP)
    notice = {"method": "notifications/large", "params": {"text": "x" * (12 << 20)}}
    assert [(await stuck.send(**notice)).status_code for _ in range(4)] == [202, 202, 202, 429]
    assert await (await connect(bridge)).call("count") == 1


async def test_requests_wait_for_a_slow_first_start_which_runs_alone(faulty, http, tmp_path):
    bridge = faulty(variables={"GATE": tmp_path / "gate"})
    clients = [Client(http, bridge.url) for _ in range(3)]
    opening = asyncio.gather(*(client.initialize() for client in clients))
    await eventually(lambda: bridge.journal("start"))
    assert (await http.get(f"{bridge.origin}/healthz")).status_code == 503
    assert len(bridge.journal("start")) == 1
    (tmp_path / "gate").touch()
    await opening
    assert [await client.call("count") for client in clients] == [1, 1, 1]
    assert bridge.health() == 200


@EITHER_ERA
async def test_a_call_that_a_crash_cut_fails_and_is_not_repeated(
    faulty, connect, version, habits, tmp_path
):
    bridge = faulty(habits=habits)
    client = await connect(bridge, version)
    waiting = asyncio.create_task(client.attempt("wait", path=str(tmp_path / "never")))
    await eventually(lambda: bridge.journal("tools/call"))
    for cut in (await client.attempt("crash", last_words="out of luck"), await waiting):
        assert "exited with status 7" in error(cut)
        assert "outcome is unknown" in error(cut)
        assert "out of luck" not in cut.text
    assert bridge.log("the server exited with status 7")[0]["stderr"] == "out of luck"

    if version == LEGACY:
        assert (await client.attempt("count")).status_code == 404
    assert await (await connect(bridge, version)).call("count") == 1
    called = [entry["params"]["name"] for entry in bridge.journal("tools/call")]
    assert called == ["wait", "crash", "count"]


async def test_a_crash_is_noticed_while_a_descendant_holds_the_pipes(faulty, connect):
    client = await connect(faulty())
    helper = await client.call("helper", detached=False)
    assert "exited with status 7" in error(await client.attempt("crash"))
    await eventually(lambda: not is_running(helper))


async def test_a_server_that_closes_its_output_is_ended(faulty, connect):
    client = await connect(faulty(habits=["stubborn"]))
    assert "was ended by signal 9" in error(await client.attempt("close_stdout"))


async def test_a_crash_ends_every_session_of_a_shared_process(faulty, connect):
    bridge = faulty("--shared")
    one, two = await connect(bridge), await connect(bridge)
    await one.attempt("crash")
    assert (await two.attempt("count")).status_code == 404
    assert await (await connect(bridge)).call("count") == 1


async def test_a_server_that_cannot_run_twice_serves_one_client_and_names_the_fix(
    faulty, connect, http
):
    bridge = faulty(habits=["alone"])
    await eventually(lambda: len(bridge.journal("start")) == 2 and len(bridge.running()) == 1)
    assert await (await connect(bridge)).call("count") == 1
    refused = await Client(http, bridge.url).initialize()
    assert refused.status_code == 503
    assert "use --shared" in error(refused)
    assert "another instance holds the lock" in error(refused)


@pytest.mark.parametrize("flags", [[], ["--shared"]])
def test_a_server_that_exits_at_once_is_reported_with_the_end_of_its_stderr(flags):
    program = (
        "import os, sys; print('noise\\n' * 9999, file=sys.stderr);"
        "sys.exit('\\x1b[31mrefused\\x1b[0m ' + os.environ['TOKEN'] + '\\x07')"
    )
    arguments = "bridge", "--port=0", "--env=TOKEN", *flags, "--", sys.executable, "-c", program
    ended = pillion(*arguments, env={"TOKEN": "hunter2-hunter2"})
    assert ended.returncode == 1
    assert "Error: The server exited with status 1 before it answered." in ended.stderr
    assert ended.stderr.endswith("noise\nrefused [redacted]\\x07\n")
    assert "hunter2" not in ended.stderr


@pytest.mark.parametrize(
    ("flags", "command", "message"),
    [
        ([], ["no-such-program"], "Cannot run no-such-program: No such file or directory"),
        (["--start-timeout=0.3"], ["sleep", "600"], "gave no answer within 0.3 s"),
        ([], [*FAULTY, "refuses"], "refused to initialize: Unsupported protocol version"),
    ],
)
def test_a_first_start_that_fails_ends_the_bridge_with_the_cause(flags, command, message):
    ended = pillion("bridge", "--port=0", *flags, "--", *command)
    assert ended.returncode == 1
    assert message in ended.stderr.splitlines()[-1]
