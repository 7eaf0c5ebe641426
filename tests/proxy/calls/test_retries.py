"""Which failures are retried, how often, and how that is counted."""

import asyncio
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.errors import PillionError
from pillion_core.server_errors import ConnectFailed
from pillion_runtime.proxy.policy import retry
from pillion_runtime.proxy.servers.health import Health
from tests.proxy.agents import failure_of, succeeded
from tests.support.scripted import cut, hang, status, tool
from tests.support.waiting import eventually

TWO_ATTEMPTS = {"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "2"}


def retries(metrics):
    prefix = 'ark_mcp_tool_call_retries_total{result="'
    found = {name.removeprefix(prefix): n for name, n in metrics.items() if name.startswith(prefix)}
    return {name.removesuffix('",server="team/one"}'): n for name, n in found.items()}


async def fail_as_asked(call):
    return await status(call.params["arguments"]["status"], "secret body")(call)


async def attempts(server, agent, name, codes):
    """How often the server saw a call that always gets each status."""
    server.calls.clear()
    answers = await asyncio.gather(*(agent.call(name, {"status": code}) for code in codes))
    for code, answer in zip(codes, answers, strict=True):
        assert f"HTTP {code}" in failure_of(answer)
        assert "secret body" not in failure_of(answer)
    seen = [call.params["arguments"]["status"] for call in server.got("tools/call")]
    return [seen.count(code) for code in codes]


@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_only_transient_statuses_are_retried(rig, era):
    server, proxy, agent = await rig.path(era, source="team/one")
    server.always["tools/call"] = fail_as_asked
    codes = [429, 500, 502, 503, 504, 400, 401, 403, 408, 501]
    assert await attempts(server, agent, "one__echo", codes) == [3] * 5 + [1] * 5
    assert retries(await proxy.metrics()) == {"transient_error": 10, "exhausted": 5}


async def test_each_retried_call_is_counted_once_by_its_end(rig):
    server, proxy, agent = await rig.path(source="team/one")
    server.next["tools/call"] += [status(503), None, status(503), status(403)]
    assert succeeded(await agent.call("one__echo"))
    assert "403" in failure_of(await agent.call("one__echo"))
    assert succeeded(await agent.call("one__echo"))
    assert retries(await proxy.metrics()) == {
        "transient_error": 2,
        "success": 1,
        "permanent_error": 1,
    }
    assert [line["attempts"] for line in await proxy.call_lines(3)] == [2, 2, 1]


async def test_the_policy_decides_whether_a_write_may_be_repeated(rig):
    tools = [
        tool("unsafe", annotations={"destructiveHint": True}),
        tool("idempotent", annotations={"readOnlyHint": False, "idempotentHint": True}),
    ]
    server = await rig.server(tools=tools)
    server.always["tools/call"] = fail_as_asked
    policies = ("auto", "always", "conservative")
    proxy = await rig.proxy([server.entry(p, retryPolicy=p) for p in policies], env=TWO_ATTEMPTS)
    agent = await rig.agent(proxy)
    for name, expected in {
        "auto__unsafe": [2, 1, 1, 1, 1],
        "auto__idempotent": [2, 2, 2, 2, 2],
        "always__unsafe": [2, 2, 2, 2, 2],
        "conservative__idempotent": [2, 2, 1, 1, 1],
    }.items():
        assert await attempts(server, agent, name, [429, 503, 500, 502, 504]) == expected, name


@pytest.mark.parametrize("era", ["modern", "legacy", "sse"])
async def test_a_connection_lost_after_sending_is_not_retried(rig, era):
    server, _, agent = await rig.path(era, retryPolicy="always")
    server.next["tools/call"].append(cut)
    assert "outcome is unknown" in failure_of(await agent.call("one__echo"))
    assert len(server.got("tools/call")) == 1


async def test_retry_after_delays_the_retry_or_ends_it_past_the_budget(rig):
    server, _, agent = await rig.path(env={"ARK_MCP_TOOL_CALL_RETRY_BUDGET_SECONDS": " 3.9 "})
    server.next["tools/call"] += [status(429, **{"Retry-After": s}) for s in ("60", "1")]
    assert "429" in failure_of(await agent.call("one__echo"))
    started = time.monotonic()
    assert succeeded(await agent.call("one__echo"))
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize("era", ["legacy", "sse"])
async def test_tool_call_timeout_cuts_a_call_and_tells_the_server(rig, era):
    server, _, agent = await rig.path(era, toolCallTimeout=0.5)
    server.next["tools/call"].append(hang)
    assert "toolCallTimeout" in failure_of(await agent.call("one__echo"))
    (cancel,) = await eventually(lambda: server.got("notifications/cancelled"))
    assert cancel.params["requestId"] == server.got("tools/call")[0].message["id"]


@pytest.mark.parametrize("seconds", [2.5, pytest.param(35, marks=pytest.mark.long)])
async def test_neither_timeout_nor_budget_cuts_a_running_call(rig, seconds):
    env = {"ARK_MCP_TOOL_CALL_RETRY_BUDGET_SECONDS": "1"}
    server, _, agent = await rig.path(timeout=2, env=env)
    server.next["tools/call"].append(lambda call: asyncio.sleep(seconds))
    assert succeeded(await agent.call("one__echo"))


@given(st.integers(1, 10_000), st.floats(0, 1), st.floats(0, 1e9))
def test_the_delay_doubles_to_a_cap_with_jitter(failures, chance, asked):
    base = {1: 0.5, 2: 1, 3: 2}.get(failures, 4)
    assert base * 0.75 <= retry.delay(failures, chance) <= base * 1.25
    assert retry.delay(failures, chance, asked) == max(retry.delay(failures, chance), min(asked, 4))
    assert retry.delay(failures, 1) - retry.delay(failures, 0) == base / 2


def test_retry_after_is_seconds_or_a_date():
    assert retry.retry_after(" 7 ", 0) == 7
    assert retry.retry_after("Thu, 01 Jan 1970 00:00:09 GMT", 6) == 3
    assert {retry.retry_after(junk, 99) for junk in (None, "", "-1", "soon", "1e3", "²")} == {None}


@given(st.text() | st.from_regex(r"\d+ Jan -?\d+ \d+:\d+ [+-]\d+", fullmatch=True))
def test_any_retry_after_gives_a_wait(header):
    assert (retry.retry_after(header, 1e9) or 0) >= 0


@pytest.mark.parametrize("value", ["0", "-1", "many", "nan", "2.5"])
def test_a_bad_variable_is_named(value):
    with pytest.raises(PillionError, match="ARK_MCP_TOOL_CALL_MAX_ATTEMPTS"):
        retry.RetryLimits.from_environment({"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": value})


def test_a_tripped_breaker_admits_one_trial_every_two_seconds():
    breaker = Health()
    breaker.call_failed(ConnectFailed("refused"), 10)
    assert [now for now in (10, 11.9, 12, 12.1, 13.9, 14) if breaker.admits(now)] == [12, 14]
    breaker.forgive()
    assert breaker.admits(14)
