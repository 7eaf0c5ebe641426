"""A server's questions about an approved call need no new approval, and give no free pass."""

import asyncio

from tests.proxy.agents import failure_of, succeeded

PROD = {"env": "prod"}
ANSWERS = {"sure": {"action": "accept", "content": {}}}


def asking(**fields):
    async def step(call):
        question = {"method": "elicitation/create", "params": {"message": "Sure?"}}
        return {"resultType": "input_required", "inputRequests": {"sure": question}, **fields}

    return step


def answer(it, state, arguments=PROD, **options):
    params = {"name": "one__delete", "arguments": arguments, "inputResponses": ANSWERS}
    request = it.agent.request("tools/call", {**params, "requestState": state}, **options)
    it.agent.tasks.append(asyncio.create_task(request))
    return it.agent.tasks[-1]


async def interrupted(it, *steps):
    it.server.next["tools/call"].extend(steps)
    calling = it.call(PROD)
    await it.person.approve()
    return await calling


async def test_a_legacy_client_is_asked_the_servers_question_under_the_one_approval(rig, start):
    it = await start(server_era="modern")
    it.server.next["tools/call"].append(asking(requestState="own"))
    agent = await rig.agent(it.proxy, capabilities={"elicitation": {}})
    calling = it.call(PROD, agent)
    await it.person.approve()
    question = await agent.hears("elicitation/create")
    await agent.tell(id=question["id"], result=ANSWERS["sure"])
    assert succeeded(await calling)
    assert it.server.got("tools/call")[1].params["requestState"] == "own"
    assert it.person.waiting() == {}


async def test_a_modern_client_goes_through_the_rounds_and_never_sees_the_servers_state(start):
    it = await start("modern", "modern")
    first = await interrupted(it, asking(requestState="the-servers-own"), asking())
    second = await answer(it, first["result"]["requestState"])
    assert succeeded(await answer(it, second["result"]["requestState"]))
    assert "the-servers-own" not in str(first)
    rounds = [call.params for call in it.server.got("tools/call")]
    assert [each.get("requestState") for each in rounds] == [None, "the-servers-own", None]
    assert [each.get("inputResponses") for each in rounds] == [None, ANSWERS, ANSWERS]
    assert it.person.waiting() == {}
    assert {line["approval"] for line in await it.proxy.call_lines(3)} == {"local-1"}


async def test_a_state_that_is_invented_moved_or_used_twice_needs_a_new_approval(start):
    it = await start("modern", "modern")
    state = (await interrupted(it, asking(requestState="own")))["result"]["requestState"]
    as_bob = {"pillion.dev/overrides": {"one": {"Authorization": "Bearer token-of-bob"}}}
    answer(it, state, {"env": "other"})
    answer(it, state, meta=as_bob)
    answer(it, "own")
    await it.holds(3)
    assert succeeded(await answer(it, state))
    answer(it, state)
    await it.holds(4)
    assert it.sent() == [PROD, PROD]


async def test_a_state_too_large_to_keep_fails_the_call(start):
    it = await start("modern", "modern")
    assert "larger than 128 KiB" in failure_of(
        await interrupted(it, asking(requestState="a" * 2**17))
    )
