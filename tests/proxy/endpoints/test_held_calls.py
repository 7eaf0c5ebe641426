"""A legacy server's requests, put to a modern client as rounds of one call."""

import asyncio
import json

import pytest

from pillion_core.conventions import OVERRIDES_META, SESSION_META
from pillion_runtime.proxy.endpoints.held_calls import MAX_WAITING
from tests.proxy.agents import text_of
from tests.support import scripted
from tests.support.waiting import eventually

TAKES = {"elicitation": {"url": {}}, "sampling": {}}
CALL = {"name": "one__echo", "arguments": {"a": 1, "b": 2}}
LINK = {"mode": "url", "url": "https://login.test", "message": "Log in"}


def asking(server, *methods):
    """A step that asks all of these at once, and returns the answers."""

    async def step(call):
        keys = [f"{call.message['id']} {method}" for method in methods]
        params = {**LINK, "elicitationId": "e"}
        stream = await call.stream(
            *(
                scripted.event({"jsonrpc": "2.0", "id": key, "method": method, "params": params})
                for key, method in zip(keys, methods, strict=True)
            )
        )

        def answers():
            found = {each.message["id"]: each.message for each in server.got("response")}
            return found.keys() >= set(keys) and [found[key].get("result") for key in keys]

        result = scripted.text(json.dumps(await eventually(answers)))
        if (token := call.params.get("_meta", {}).get("progressToken")) is not None:
            progress = {"progressToken": token, "progress": 1}
            await stream.write(
                scripted.event(
                    {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
                )
            )
        await stream.write(scripted.event(call.answer(result)))
        return stream

    return step


def again(asked, answers=None, **changes):
    answers = answers or {key: {"action": "accept"} for key in asked["inputRequests"]}
    return {**CALL, "requestState": asked["requestState"], "inputResponses": answers, **changes}


async def start(rig, *methods, **fields):
    server = await rig.server()
    server.always["tools/call"] = asking(server, *methods)
    proxy = await rig.proxy([server.entry(**fields)])
    return server, proxy, await rig.agent(proxy, "modern", capabilities=TAKES)


async def test_the_answers_reach_the_one_call_that_was_sent(rig):
    server, proxy, agent = await start(
        rig, "elicitation/create", "sampling/createMessage", "roots/list"
    )
    answer = await agent.request("tools/call", CALL, meta={"progressToken": "first"})
    seen = []
    while (asked := answer["result"])["resultType"] == "input_required":
        key, question = next(iter(asked["inputRequests"].items()))
        seen.append(question)
        retry = again(asked, {key: {"said": question["method"]}}, arguments={"b": 2, "a": 1})
        answer = await agent.request("tools/call", retry, meta={"progressToken": len(seen)})

    assert [question["params"] for question in seen] == [LINK, LINK]
    said = [{"said": "elicitation/create"}, {"said": "sampling/createMessage"}, None]
    assert json.loads(text_of(answer)) == said
    assert (await agent.hears("notifications/progress"))["params"]["progressToken"] == 2
    (sent,) = server.got("tools/call")
    assert "requestState" not in sent.params
    assert server.got("initialize")[-1].params["capabilities"] == TAKES
    assert [line["outcome"] for line in await proxy.call_lines(1)] == ["success"]

    # A client that can be asked nothing does not get the session that says otherwise.
    del server.always["tools/call"]
    await (await rig.agent(proxy, "modern")).call("one__echo")
    assert server.got("tools/call")[-1].session != sent.session


async def test_a_state_is_good_once_and_only_for_its_own_caller_and_call(rig):
    server, proxy, agent = await start(rig, "elicitation/create")
    asked = (await agent.request("tools/call", CALL))["result"]
    own_route = await rig.agent(proxy, "modern", "/servers/one/mcp", capabilities=TAKES)
    refused = [
        await agent.request("tools/call", again(asked), meta={SESSION_META: "another"}),
        await agent.request(
            "tools/call", again(asked), meta={OVERRIDES_META: {"one": {"Authorization": "bob"}}}
        ),
        await agent.request("tools/call", again(asked, arguments={"a": 2})),
        await agent.request("tools/call", again(asked, requestState=asked["requestState"] + "x")),
        await agent.request("prompts/get", again(asked)),
        await own_route.request("tools/call", again(asked, name="echo")),
        await (await rig.agent(proxy, "modern")).request("tools/call", again(asked)),
    ]
    assert not server.got("response")
    assert "accept" in text_of(await agent.request("tools/call", again(asked)))
    refused.append(await agent.request("tools/call", again(asked)))
    assert all("was not sent again" in answer["error"]["message"] for answer in refused)
    assert len(server.got("tools/call")) == 1
    outcomes = [line["outcome"] for line in await proxy.call_lines(8)]
    assert sorted(outcomes) == ["refused"] * 7 + ["success"]


async def test_a_demand_to_open_a_link_becomes_a_question_until_it_is_declined(rig):
    async def demand(call):
        error = call.error(-32042)
        error["error"]["data"] = {"elicitations": [{**LINK, "elicitationId": "e"}]}
        return error

    server, proxy, agent = await start(rig)
    server.always["tools/call"] = demand
    ((key, question),) = (await agent.call("one__echo"))["result"]["inputRequests"].items()
    assert question == {"method": "elicitation/create", "params": LINK}
    declined = {**CALL, "inputResponses": {key: {"action": "decline"}}}
    assert "error" in await agent.request("tools/call", declined)
    assert "error" in await (await rig.agent(proxy, "modern")).call("one__echo")
    del server.always["tools/call"]
    accepted = {**CALL, "inputResponses": {key: {"action": "accept"}}}
    assert "echo" in text_of(await agent.request("tools/call", accepted))


@pytest.mark.long
async def test_a_call_that_ends_while_its_client_is_away_keeps_its_outcome(rig):
    server, _, agent = await start(rig, "elicitation/create", toolCallTimeout=3)
    asked = (await agent.request("tools/call", CALL))["result"]
    await eventually(lambda: server.got("notifications/cancelled"))
    assert "timed out" in text_of(await agent.request("tools/call", again(asked)))


@pytest.mark.long
async def test_waiting_calls_are_bounded_and_do_not_delay_a_shutdown(rig):
    server, proxy, agent = await start(rig, "elicitation/create")
    names = [{SESSION_META: str(number % 4)} for number in range(MAX_WAITING + 1)]

    async def step(call):
        await call.stream(scripted.event({**call.message, "method": "elicitation/create"}))
        await scripted.hang(call)

    server.always["tools/call"] = step
    oldest, *_ = [await agent.request("tools/call", CALL, meta=meta) for meta in names]
    await eventually(lambda: server.got("notifications/cancelled") and server.got("response"))
    assert len(server.got("notifications/cancelled")) == 1
    late = await agent.request("tools/call", again(oldest["result"]), meta=names[0])
    assert late["error"]["code"] == -32602
    proxy.popen.terminate()
    assert await asyncio.to_thread(proxy.popen.wait, 60) == 0
