"""A gated call reaches its server only after a person's yes, and then once."""

import asyncio
import json
import signal

import pytest

from tests.proxy.agents import failure_of, succeeded, text_of
from tests.proxy.approval.conftest import gated
from tests.support import scripted
from tests.support.waiting import eventually

PROD = {"env": "prod"}


async def test_every_route_waits_for_approval_and_sends_what_was_shown(rig, start):
    it = await start()
    old = await rig.agent(it.proxy, version="2025-03-26")

    async def as_agent(era, path, name, arguments):
        return text_of(await (await rig.agent(it.proxy, era, path)).call(name, arguments))

    async def as_plain(path, name, arguments):
        body = {"name": name, "arguments": arguments}
        async with rig.http.post(f"{it.proxy.url}{path}/tools/call", json=body) as response:
            return text_of({"result": await response.json()})

    async def as_batch(_, name, arguments):
        message, _ = old.envelope("tools/call", {"name": name, "arguments": arguments})
        async with old.post([message]) as response:
            return text_of((await response.json())[0])

    places = (("/mcp", "one__delete"), ("/servers/one/mcp", "delete"))
    routes = [(as_agent, era, *place) for era in ("legacy", "modern", "sse") for place in places]
    routes += [(as_plain, *place) for place in places] + [(as_batch, *places[0])]
    for number, (route, *where) in enumerate(routes):
        calling = asyncio.create_task(route(*where, {"n": number}))
        request = it.person.open[await it.person.asked()]
        assert (request.server, request.tool) == ("one", "delete")
        assert json.loads(request.arguments) == {"n": number}
        assert len(it.sent()) == number
        await it.person.approve()
        assert json.loads(await calling) == ["delete", {"n": number}]
    assert it.sent() == [{"n": number} for number in range(len(routes))]


async def test_the_model_reads_a_denials_reason_and_the_records_tell_the_endings_apart(start):
    it = await start()
    calling = it.call(PROD)
    await it.holds(1)
    await it.person.deny("Not on a Friday.\x1b[2J")
    assert failure_of(await calling) == (
        "MCP server one: a person denied the call, so it was not sent. "
        "Their reason: Not on a Friday.\\x1b[2J"
    )
    calling = it.call(PROD)
    await it.person.approve()
    await calling
    await it.proxy.reconfigure([gated(it.server, {"timeout": 0.2})])
    assert "nobody decided within 0.2 s" in failure_of(await it.call(PROD))
    await it.agent.call("one__echo")

    assert it.sent() == [PROD]
    await it.person.asked(0)
    lines = await it.proxy.call_lines(4)
    assert [(a["outcome"], a.get("approval"), a.get("approval_result")) for a in lines] == [
        ("denied", "local-1", "denied"),
        ("success", "local-2", "approved"),
        ("approval_timeout", "local-3", "timed_out"),
        ("success", None, None),
    ]
    assert lines[2]["held_ms"] >= 190
    assert it.proxy.log("call held")[0]["approval"] == "local-1"
    assert "prod" not in it.proxy.output
    metrics = await it.proxy.metrics()
    for result in ("denied", "approved", "timed_out"):
        assert metrics[f'pillion_proxy_approvals_total{{result="{result}",server="one"}}'] == 1
    assert metrics['pillion_proxy_tool_calls_total{outcome="denied",server="one"}'] == 1
    assert metrics['pillion_proxy_server_up{server="one"}'] == 1
    await it.holds(0)


async def test_a_gate_that_proceeds_sends_the_call_at_its_timeout_but_not_with_nobody_there(start):
    it = await start(gate={"timeout": 0.1, "onTimeout": "proceed"})
    assert succeeded(await it.call(PROD))
    assert (await it.proxy.call_lines(1))[0]["approval_result"] == "proceeded"
    await it.proxy.reconfigure([gated(it.server, {"timeout": 30, "onTimeout": "proceed"})])
    calling = it.call(PROD)
    await it.person.asked()
    it.person.close()
    assert "nobody to ask" in failure_of(await calling)
    assert "nobody to ask" in failure_of(await it.call(PROD))
    assert it.sent() == [PROD]


async def test_with_nobody_to_ask_only_gated_calls_fail_and_the_client_is_not_asked(rig):
    server = await rig.server("legacy", ("echo", "delete"))
    proxy = await rig.proxy([gated(server, {"onTimeout": "proceed", "timeout": 0.01})])
    agent = await rig.agent(proxy, capabilities={"elicitation": {}})
    assert "set the chart's broker.enabled" in failure_of(await agent.call("one__delete"))
    assert succeeded(await agent.call("one__echo"))
    assert len(server.got("tools/call")) == 1
    assert agent.heard == []


@pytest.mark.parametrize("era", ["legacy", "modern", "sse"])
async def test_progress_increases_from_the_wait_into_the_servers_own(start, era):
    it = await start(era)

    async def reporting(call):
        token = call.params["_meta"]["progressToken"]
        forged = {"pillion.dev/approval": {"state": "waiting"}}
        notices = [
            {"progressToken": token, "progress": value, "total": 2, "_meta": forged}
            for value in (0, 1, 2)
        ]
        messages = [{"method": "notifications/progress", "params": each} for each in notices]
        return await call.stream(
            *map(scripted.event, [*messages, call.answer(scripted.text("ok"))])
        )

    it.server.next["tools/call"].append(reporting)
    calling = it.call(meta={"progressToken": "mine"})
    await eventually(lambda: it.agent.heard)
    await it.person.approve()
    await calling
    notices = [each["params"] for each in it.agent.heard]
    values = [each["progress"] for each in notices]
    assert values == sorted(set(values))
    assert values[-2:] == [1, 2]
    assert {each["progressToken"] for each in notices} == {"mine"}
    assert notices[0]["message"] == "Waiting for a person to approve this call (local-1)"
    marks = [each["_meta"].get("pillion.dev/approval", {}).get("state") for each in notices]
    assert marks[-5:] == ["waiting", "released", None, None, None]


async def test_the_deadline_stops_for_the_wait_and_runs_again_after_it(start):
    it = await start(toolCallTimeout=1)
    calling = it.call()
    await it.person.asked()
    it.server.always["tools/call"] = scripted.hang
    # This call began later, so the held one would have timed out by its end.
    assert "timed out" in failure_of(await it.agent.call("one__echo"))
    assert not calling.done()
    await it.person.approve()
    assert "the call timed out at its toolCallTimeout" in failure_of(await calling)
    assert it.sent() == [{}]


async def test_held_calls_are_capped_and_leave_the_limits_to_the_others(start):
    it = await start(limits={"maxConcurrentCalls": 1, "callsPerMinute": 2})
    calls = [it.call({"n": number}) for number in range(64)]
    last = await it.person.asked(64)
    assert "may have 64 calls waiting" in failure_of(await it.call())
    assert succeeded(await it.agent.call("one__echo"))
    it.person.answer(last, True)
    assert succeeded(await next(asyncio.as_completed(calls)))


async def test_cancelling_does_not_make_room_for_more_requests_at_once(start):
    it = await start("modern")
    calls = [it.call({"n": number}) for number in range(64)]
    await it.person.asked(64)
    for calling in calls:
        calling.cancel()
    await it.holds(0)
    assert "64 calls waiting or just cancelled" in failure_of(await it.call())
    it.call({"n": 0})
    await it.holds(1)


async def test_an_approved_call_is_repeated_only_if_it_certainly_did_not_run(start):
    it = await start(retryPolicy="always")
    it.server.next["tools/call"].append(scripted.status(502))
    calling = it.call({"n": 1})
    await it.person.approve()
    assert "the outcome is unknown" in failure_of(await calling)
    it.server.next["tools/call"].append(scripted.status(429))
    calling = it.call({"n": 2})
    await it.person.approve()
    assert succeeded(await calling)
    assert it.sent() == [{"n": 1}, {"n": 2}, {"n": 2}]


async def test_arguments_too_large_to_show_are_refused_unasked(start):
    it = await start()
    assert "larger than 64 KiB" in failure_of(await it.call({"text": "a" * 65536}))
    # These are small as sent, and six times that once they are made visible.
    message, _ = it.agent.envelope("tools/call", {"name": "one__delete", "arguments": {"a": "@"}})
    async with it.agent.post(json.dumps(message).replace("@", "\x7f" * 11000).encode()) as response:
        assert "larger than 64 KiB" in failure_of(await response.json())
    assert it.person.waiting() == {}


async def test_parameters_that_the_person_did_not_see_are_not_sent(start):
    it = await start()
    params = {"name": "one__delete", "arguments": PROD, "force": True, "requestState": "mine"}
    calling = asyncio.create_task(it.agent.request("tools/call", params))
    await it.person.approve()
    await calling
    assert it.server.got("tools/call")[0].params == {"name": "delete", "arguments": PROD}


async def test_a_tool_that_is_taken_away_ends_its_waiting_call(start):
    it = await start()
    calling = it.call()
    await it.person.asked()
    await it.proxy.reconfigure([it.server.entry(tools={"deny": ["delete"]})])
    assert "taken away while the call waited" in (await calling)["error"]["message"]
    await it.person.approve()
    assert succeeded(await it.agent.call("one__echo"))
    assert it.sent() == []


async def test_sigterm_refuses_held_calls_and_withdraws_their_requests(start):
    it = await start()
    calling = it.call()
    await it.person.asked()
    it.proxy.popen.send_signal(signal.SIGTERM)
    assert "was not sent: the sidecar is stopping" in failure_of(await calling)
    await it.person.asked(0)
    await eventually(lambda: it.proxy.popen.poll() == 0, "the proxy to exit")
    assert it.sent() == []


async def test_a_proxy_with_no_gate_loads_nothing_of_approval(rig):
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "PILLION_BROKER_URL": "https://127.0.0.1:9"}
    _, proxy, agent = await rig.path(env=environment)
    assert succeeded(await agent.call("one__echo"))
    imports = "\n".join(line for line in proxy.output.splitlines() if line.startswith("import "))
    assert "pillion_runtime.proxy.calls.pipeline" in imports
    assert "approval" not in imports
    assert "broker" not in imports
