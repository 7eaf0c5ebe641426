"""A real sidecar, whose calls wait while its broker is killed."""

import asyncio
import contextlib
import json

import pytest

from tests.apiserver.broker.parts import AUTHORITY
from tests.support.processes import free_port
from tests.support.waiting import eventually


@pytest.mark.long
async def test_each_approval_sends_its_call_once_however_the_broker_is_killed(
    team, pod, new_broker, rig, tmp_path
):
    def pending():
        waiting = (each for each in team.all_records() if "decision" not in each["spec"])
        return {
            json.loads(each["spec"]["request"]["arguments"])["id"]: each["metadata"]["name"]
            for each in waiting
        }

    def sent():
        return sorted(call.params["arguments"]["id"] for call in server.got("tools/call"))

    def start_broker():
        return asyncio.to_thread(stack.enter_context, new_broker(port=port))

    port, token, server = free_port(), tmp_path / "token", await rig.server(tools=["delete"])
    token.write_text(pod.token)
    flags = f"--broker-url=https://127.0.0.1:{port}", f"--broker-token={token}"
    proxy = await rig.proxy([server.entry("files", tools={"gates": [{}]})], *flags)
    proxy.config.with_name("broker-ca.crt").write_text(AUTHORITY.certificate)
    agent, approved = await rig.agent(proxy), []

    with contextlib.ExitStack() as stack:
        broker = await start_broker()
        for number in range(8):
            racing, unseen, denied = ids = [f"{number}{letter}" for letter in "abc"]
            calls = [asyncio.create_task(agent.call("files__delete", {"id": id})) for id in ids]
            await eventually(lambda: len(pending()) == 3, "the requests")
            assert sent() == approved
            names = pending()

            team.decide(names[racing])
            # Each round kills it at another point between the decision and the claim's answer.
            await asyncio.sleep(number * 0.01)
            broker.stop()
            team.decide(names[unseen])
            team.decide(names[denied], "Denied", reason="Keep that one.")
            broker = await start_broker()

            *_, refusal = await asyncio.gather(*calls)
            approved += [racing, unseen]
            assert sent() == approved
            assert "Keep that one." in str(refusal)
