"""Search and paging where each user has a list and results of their own."""

from tests.proxy.agents import failure_of, text_of
from tests.proxy.identity.conftest import by_meta, user_of
from tests.proxy.search.searching import CALL, ON, SEARCH, found, through
from tests.support.scripted import tool

READ = "pillion__read_result"


async def test_users_of_one_client_find_and_read_only_their_own(rig, broker, per_user):
    async def own_list(call):
        return {"tools": [tool(f"{user_of(call)}_report")]}

    server, proxy = await per_user(maxCharacters=2)
    server.always["tools/list"] = own_list
    broker.log_in("ann")
    broker.log_in("bob")
    ann, bob, eve = (by_meta(broker.jwt(name)) for name in ("ann", "bob", "eve"))
    agent = await rig.agent(proxy, headers=ON)
    for meta, names in ((ann, ["one__ann_report"]), (bob, ["one__bob_report"]), (None, [])):
        assert await found(agent, "ann bob report", meta=meta) == names
    assert await agent.names(meta=eve) == [SEARCH, CALL, READ, "one__login"]
    assert text_of(await through(agent, "one__login", meta=eve)).endswith(broker.link("eve"))
    wrong = failure_of(await through(agent, "one__ann_reports", meta=bob))
    assert "Did you mean one__bob_report?" in wrong

    first = await through(agent, "one__ann_report", meta=ann)
    more = first["result"]["_meta"]["pillion.dev/result"]
    for other in (bob, None):
        assert "has expired" in failure_of(await agent.call(READ, more, meta=other))
    assert text_of(first) + text_of(await agent.call(READ, more, meta=ann)) == "ann"
