"""Tasks and held calls are their own user's."""

import asyncio

from pillion_core.conventions import OVERRIDES_META, USER_META
from tests.proxy.agents import text_of
from tests.proxy.tasks.conftest import QUESTION, WITH_TASKS, about, is_unknown, started
from tests.support.user_broker import UserBroker
from tests.support.waiting import eventually


async def test_only_its_user_reaches_a_task_with_any_of_their_tokens(rig, jobs):
    async with UserBroker().running() as broker:
        entries = [jobs.server.entry(identity={"mode": "perUser"}), jobs.server.entry("runs")]
        first, second = await asyncio.gather(
            *(rig.proxy(entries, broker.flag, env=broker.env) for _ in range(2))
        )
        for proxy in first, second:
            broker.be_trusted_beside(proxy.config)
        broker.log_in("ann", "bob")

        def as_user(subject, token=None, **options):
            run = {OVERRIDES_META: {"runs": {"Authorization": token}}} if token else {}
            return {"meta": {USER_META: broker.jwt(subject, **options), **run}}

        before = await rig.agent(first, "modern", capabilities=WITH_TASKS)
        identifier = await started(before, **as_user("ann"))
        of_run = await started(before, "runs__echo", **as_user("ann", "old"))
        agent = await rig.agent(second, "modern", capabilities=WITH_TASKS)
        for other in {}, as_user("bob"), as_user("ann", issuer="https://other.test"):
            assert is_unknown(await about(agent, identifier, **other))
        assert is_unknown(await about(agent, of_run, **as_user("bob", "old")))
        assert is_unknown(await about(agent, of_run, **as_user("ann")))
        assert not jobs.asked("tasks/get")
        assert "result" in await about(agent, identifier, **as_user("ann"))
        assert ".ann." in jobs.server.got("tasks/get")[0].http.headers["Authorization"]
        assert "result" in await about(agent, of_run, **as_user("ann", "renewed"))

        plain = await rig.agent(second, "modern", capabilities={"elicitation": {}})
        call = asyncio.create_task(plain.call("one__echo", **as_user("ann")))
        await eventually(lambda: "job-3" in jobs.states)
        jobs.set("input_required", "job-3", inputRequests={"q": QUESTION})
        asked = (await call)["result"]
        jobs.finish("for ann", "job-3")
        again = {"name": "one__echo", "arguments": {}, "requestState": asked["requestState"]}
        again["inputResponses"] = {key: {"action": "accept"} for key in asked["inputRequests"]}
        for other in {}, as_user("bob"):
            assert (await plain.request("tools/call", again, **other))["error"]["code"] == -32602
        assert text_of(await plain.request("tools/call", again, **as_user("ann"))) == "for ann"
