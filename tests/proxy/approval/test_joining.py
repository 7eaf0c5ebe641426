"""Which calls share a request for approval, and which of them is sent."""

import asyncio
import json
import socket
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from pillion_core.broker_api import Request
from pillion_runtime.proxy.approval import identity, inquiry
from pillion_runtime.proxy.approval.local import LocalApprover
from tests.proxy.agents import failure_of, succeeded
from tests.support.person import Person

PROD = {"env": "prod", "id": 7}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.text("01é", max_size=1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=4,
)


async def cancel(it, calling):
    await it.agent.tell(method="notifications/cancelled", params={"requestId": "first"})


async def hang_up(it, calling):
    calling.cancel()


@pytest.mark.parametrize(
    ("era", "give_up"), [("legacy", cancel), ("legacy", hang_up), ("modern", hang_up)]
)
async def test_a_client_that_gives_up_and_repeats_the_call_joins_its_request(start, era, give_up):
    it = await start(era)
    first = it.call(PROD, identifier="first")
    name = await it.person.asked()
    await give_up(it, first)
    await it.holds(0)
    second = it.call({"id": 7, "env": "prod"})
    await it.holds(1)
    assert [*it.person.waiting()] == [name]
    await it.person.approve()
    assert succeeded(await second)
    assert [[*arguments.items()] for arguments in it.sent()] == [[*PROD.items()]]


async def test_a_decision_made_between_two_tries_goes_to_the_second_and_to_no_third(start):
    it = await start()
    for is_approved in (False, True):
        first = it.call(PROD, identifier="first")
        name = await it.person.asked()
        await cancel(it, first)
        await it.holds(0)
        it.person.answer(name, is_approved, "Too risky.")
        await it.agent.call("one__echo")
        assert it.sent() == []
        answer = await it.call(PROD)
        assert succeeded(answer) if is_approved else "Too risky." in failure_of(answer)
    it.call(PROD)
    await it.person.asked()
    assert it.sent() == [PROD]


@pytest.mark.parametrize("route", ["sse", "plain"])
async def test_an_approval_sends_nothing_for_a_client_that_has_left(rig, start, route):
    it = await start()
    body = {"name": "one__delete", "arguments": PROD}
    if route == "plain":
        calling = asyncio.ensure_future(rig.http.post(f"{it.proxy.url}/mcp/tools/call", json=body))
    else:
        leaving = await rig.agent(it.proxy, "sse")
        calling = it.call(PROD, leaving)
    await it.holds(1)
    for task in [calling] if route == "plain" else leaving.tasks:
        task.cancel()
    await it.holds(0)
    await it.person.approve()
    assert succeeded(await it.agent.call("one__echo"))
    assert it.sent() == []


async def test_one_approval_sends_only_the_newest_of_identical_calls(rig, start):
    it = await start()
    older = it.call(PROD)
    await it.holds(1)
    newer = it.call(PROD, await rig.agent(it.proxy, "modern"))
    await it.holds(2)
    await it.person.approve()
    assert succeeded(await newer)
    assert "an identical call was waiting too" in failure_of(await older)
    assert it.sent() == [PROD]


async def test_other_arguments_or_credentials_get_a_request_of_their_own(start):
    it = await start()

    def as_user(name):
        return {"pillion.dev/overrides": {"one": {"Authorization": f"Bearer token-of-{name}"}}}

    ann = it.call(PROD, meta=as_user("ann"))
    name = await it.person.asked()
    others = [it.call(PROD, meta=as_user("bob")), it.call(PROD), it.call({}, meta=as_user("ann"))]
    await it.person.asked(4)
    assert not any("token-of" in request.scope for request in it.person.open.values())
    it.person.answer(name, True)
    assert succeeded(await ann)
    (sent,) = it.server.got("tools/call")
    assert sent.http.headers["Authorization"] == "Bearer token-of-ann"
    assert not any(other.done() for other in others)


async def test_a_request_that_no_call_waits_for_is_withdrawn_after_the_grace(monkeypatch):
    monkeypatch.setattr(inquiry, "GRACE_SECONDS", 0.01)
    with Person() as person:
        approver = LocalApprover(socket.socket(fileno=person.proxy_end.detach()))
        ended = asyncio.Event()
        asked = inquiry.Inquiry(approver, Request("one", "delete", "{}", 300), Raw(), ended.set)
        waiter = asked.join(SimpleNamespace(give_way=None))
        await person.asked()
        asked.leave(waiter)
        await ended.wait()
        await person.asked(0)


@given(VALUES, VALUES)
def test_calls_are_the_same_exactly_if_their_arguments_are_the_same_value(one, other):
    def of(value, **style):
        return identity.of(
            "one", "delete", Raw(json.dumps({"v": value}, **style).encode()), (), None
        )

    is_same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert of(one) == of(one, indent=1, sort_keys=True, ensure_ascii=False)
    assert (of(one) == of(other)) == is_same


def test_numbers_that_a_float_cannot_tell_apart_are_different_calls():
    texts = (b'{"n": 0.1}', b'{"n": 0.10000000000000000001}', b'{"n": "0.1"}')
    assert len({identity.of("one", "delete", Raw(text), (), None) for text in texts}) == 3
