"""`spec.pillion.audit.arguments`: what a line keeps of the arguments, and what it never does."""

import hashlib
import json
import random

import pytest

from pillion_core import conventions
from pillion_runtime.proxy.telemetry import logged_arguments
from pillion_runtime.proxy.telemetry.logged_arguments import MAX_BYTES
from tests.proxy.agents import succeeded
from tests.support.person import Person

KEY, PIN, RUN = "key-of-server-one", "4711", "token-of-this-run"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


async def test_each_server_has_its_own_setting_which_no_log_level_turns_off(rig):
    server = await rig.server()
    modes = ("none", "digest", "full")
    entries = [server.entry(mode, auditArguments=mode) for mode in modes]
    proxy = await rig.proxy(entries, "--log-level=error")
    agent = await rig.agent(proxy)
    given = {"b": [1, "\u202e"], "a": 2**70}
    for mode in modes:
        await agent.call(f"{mode}__echo", {"b": "é", "a": 1.0})
    await agent.call("full__made-up", given)
    await agent.call("full__echo", given, headers={conventions.OVERRIDES_HEADER: "{"})
    await agent.call("full__echo", {"text": "x" * 2_000_000, "path": "/etc/passwd"})
    digest, full, unknown, unread, large = await proxy.call_lines(5)
    assert digest["arguments_sha256"] == sha256('{"a":1,"b":"é"}')
    assert "arguments" not in digest
    assert full["arguments"] == {"b": "é", "a": 1.0}
    assert "arguments_sha256" not in full
    assert unknown["arguments"] == unread["arguments"] == given
    assert large["arguments"]["path"] == "/etc/passwd"
    assert large["arguments"]["text"].endswith("xxx...")
    assert large["arguments_bytes"] > 2_000_000
    assert len(large["arguments_sha256"]) == 64
    assert all(len(line) < 16 << 10 and line.isascii() for line in proxy.output.split("\n")[2:])


async def test_no_credential_is_written_whether_it_is_fixed_or_the_model_repeats_it(rig):
    server = await rig.server(tools=("echo", "push"))
    secret = {"headers": {"X-Tenant": KEY}, "secretHeaders": ["X-Tenant"]}
    entries = [server.entry("one", **secret), server.entry("two", auditArguments="full")]
    fixed = {"fixed": {"pin": PIN, "repo": "acme/site"}, "secret": ["pin"]}
    narrowed = [
        {"server": "two", "tool": "echo", "alias": "say", **fixed},
        {"server": "two", "tool": "push", "gate": {"timeout": 0.1}, **fixed},
    ]
    agents = [{"name": "a", "tools": [{"server": "one", "tool": "echo"}], "narrowed": narrowed}]
    with Person() as person:
        proxy = await rig.proxy(entries, "--agent=a", person.flag, agents=agents, **person.options)
        agent = await rig.agent(proxy)
        await agent.names()
        run = {conventions.OVERRIDES_META: {"two": {"Authorization": f"Bearer {RUN}"}}}
        assert succeeded(await agent.call("say", {"note": [f"is {KEY}", {RUN: 1}]}, meta=run))
        await agent.call("two__push")
        said, held = await proxy.call_lines(2)
    assert server.got("tools/call")[0].params["arguments"]["pin"] == PIN
    shown = {"pin": "[redacted]", "repo": "acme/site"}
    assert (said["server"], said["tool"]) == ("two", "echo")
    assert said["arguments"] == {"note": ["is [redacted]", {"[redacted]": 1}], **shown}
    assert (held["outcome"], held["arguments"]) == ("approval_timeout", shown)
    assert not any(value in proxy.output for value in (KEY, f'"{PIN}"', RUN))


async def test_odd_arguments_cost_a_call_neither_its_answer_nor_its_line(rig):
    secret = {"headers": {"X-Key": KEY}}
    server = await rig.server()
    proxy = await rig.proxy(
        [server.entry(m, auditArguments=m, **secret) for m in ("digest", "full")]
    )
    odd = [
        f'{{"{KEY}": "\\u006b{KEY[1:]}", "b": "{"x" * 9000}"}}',
        f'{{"a": "{"😀" * 9000}",\n"a": 1e999}}',
        f'{{"a": {"[" * 190}{"]" * 190}, "\\u0000": "\x7f"}}',
    ]
    for mode in ("digest", "full"):
        for arguments in odd:
            body = f'{{"name": "{mode}__echo", "arguments": {arguments}}}'
            async with rig.http.post(f"{proxy.url}/mcp/tools/call", data=body) as reply:
                assert succeeded({"result": await reply.json()})
    lines = await proxy.call_lines(2 * len(odd))
    assert all("arguments" in line or "arguments_sha256" in line for line in lines)
    assert KEY[1:] not in proxy.output
    assert proxy.output.replace("\n", "").isprintable()


@pytest.mark.parametrize("text", ['{"a": 1, "a": 2}', '{"a": 9007199254740993}', '{"a": 1e999}'])
def test_arguments_with_no_canonical_form_are_hashed_as_they_are(text):
    assert logged_arguments.digest(text.encode()) == sha256(text)


def made_up(rng, depth=0):
    def text():
        return rng.choice('a"\\\né\u202e\U000e0100😀') * rng.choice((0, 1, 30, 30, 3000))

    if depth == 0 or (depth < 2 and rng.random() < 0.2):
        count = rng.choice((0, 1, 3, 80 if depth == 0 else 5))
        return {f"{place}{text()}": made_up(rng, depth + 1) for place in range(count)}
    return rng.choice((text(), rng.random(), None, [text()], 10 ** rng.choice((1, 400))))


def test_any_arguments_are_shown_as_one_bounded_object_and_spelling_does_not_change_the_digest():
    rng = random.Random(16)
    for _ in range(60):
        value = made_up(rng)
        data = json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=1).encode()
        whole, cut = logged_arguments.whole(data), logged_arguments.cut(data)
        assert whole is None or json.loads(bytes(whole)) == value
        for shown in filter(None, (whole, cut)):
            assert len(shown) <= MAX_BYTES
            assert bytes(shown).decode().isprintable()
        assert len(json.loads(bytes(cut))) == min(len(value), 64)
        if b"0" * 400 not in data and len(data) < 100_000:
            respelled = json.dumps(dict(reversed(value.items()))).encode()
            assert logged_arguments.digest(respelled) == logged_arguments.digest(data)
