"""What one pod's request costs does not grow with the number of other pods."""

import asyncio
import collections
import time
from types import SimpleNamespace

import pytest

from pillion_controller.broker import identity
from pillion_controller.broker.identity import Identities, Pod
from pillion_controller.broker.queries.board import Board
from pillion_controller.broker.queries.dispatch import Dispatch
from pillion_controller.broker.refusal import Refused
from pillion_core.query_api import Take
from pillion_kube.resources.base import timestamp
from tests.controller.broker.test_admission import BOUND, REVIEW


class Executors:
    """Requests that wait at one replica. It stands in for the API server, and accepts any write."""

    def __init__(self):
        self.board = Board(self, ())
        self.board.has_read = lambda namespace: True
        self.dispatch, self.looks = Dispatch(self, self.board), collections.Counter()
        self.gone, self._queries = set(), {}

    async def get(self, kind, namespace, name):
        sidecar = {"name": "pillion-proxy", "args": [f"--agents={name.partition('-')[0]}"]}
        return {"metadata": {"uid": name}, "spec": {"initContainers": [sidecar]}}

    async def patch(self, kind, namespace, name, patch, subresource):
        await asyncio.sleep(0)
        status = self._queries[name]["status"]
        own = status["pillion"] | patch["status"]["pillion"]
        return self._queries[name] | {"status": status | patch["status"] | {"pillion": own}}

    async def wait(self, *pods):
        """Each pod runs the Agent that its name starts with."""

        def take(name):
            async def has_left():
                self.looks[name] += 1
                return name in self.gone

            pod = Pod("team", name, name, "default")
            return self.dispatch.take(pod, Take(name.ljust(16, "_"), "r", 20), has_left)

        tasks = [asyncio.create_task(take(name)) for name in pods]
        await asyncio.sleep(0)
        self.looks.clear()
        return tasks

    def queue(self, name, agent, **own):
        versions = {"uid": name, "resourceVersion": "1", "generation": 1}
        place = {"name": name, "namespace": "team", "creationTimestamp": timestamp(time.time())}
        target = {"type": "agent", "name": agent}
        own |= {"target": target, "plan": {"generation": 1, "revision": "r"}}
        self._queries[name] = {
            "metadata": place | versions,
            "spec": {"target": target},
            "status": {"phase": "queued", "pillion": own},
        }
        self.board.put(self._queries[name])

    async def outcomes(self, tasks):
        self.board.release_waiters()
        async with asyncio.timeout(10):
            return [query and query.metadata.name for query in await asyncio.gather(*tasks)]


async def test_a_query_wakes_few_of_the_idle_executors_and_passes_over_those_that_left():
    executors = Executors()
    tasks = await executors.wait("reader-0", *(f"writer-{number}" for number in range(200)))
    executors.gone = {"writer-0", "writer-1"}
    executors.queue("one", "writer")
    await asyncio.wait_for(tasks[3], 10)
    assert len(executors.looks) < 10
    assert await executors.outcomes(tasks) == [None] * 3 + ["one"] + [None] * 197


async def test_a_burst_and_a_delayed_query_each_reach_an_executor_that_selects_them():
    executors = Executors()
    tasks = await executors.wait(*(f"writer-{number}" for number in range(20)), "reader-0")
    executors.queue("delayed", "reader", notBefore=time.time() + 0.05)
    for number in range(20):
        executors.queue(f"q{number}", "writer")
    await asyncio.wait(tasks, timeout=10)
    *written, read = await executors.outcomes(tasks)
    assert (set(written), read) == ({f"q{number}" for number in range(20)}, "delayed")


async def test_bad_tokens_from_a_shared_address_do_not_lock_out_a_known_pod(monkeypatch):
    valid, now = {"good"}, [0.0]
    monkeypatch.setattr(identity, "time", SimpleNamespace(monotonic=lambda: now[0]))

    async def review(method, path, json):
        return {"status": REVIEW if json["spec"]["token"] in valid else {}}

    async def refusal(token):
        with pytest.raises(Refused) as caught:
            await identities.admit(f"Bearer {token}", "127.0.0.6")
        return caught.value.refusal.code

    identities = Identities(SimpleNamespace(request=review), ())
    pod = await identities.admit("Bearer good", "127.0.0.6")
    now[0] += 60
    assert [await refusal("bad") for _ in range(identity.BURST + 1)][-1] == "rate-limited"
    assert await identities.admit("Bearer good", "127.0.0.6") == pod

    # Once the API server has refused it, the token counts as a stranger's again.
    valid.clear()
    now[0] += 60
    codes = [await refusal("good") for _ in range(identity.BURST + 2)]
    assert (codes[0], codes[-1]) == ("unauthenticated", "rate-limited")


async def test_many_pods_behind_one_address_are_admitted_at_once():
    async def review(method, path, json):
        await asyncio.sleep(0)
        bound = BOUND | {"authentication.kubernetes.io/pod-uid": [json["spec"]["token"]]}
        return {"status": REVIEW | {"user": REVIEW["user"] | {"extra": bound}}}

    identities = Identities(SimpleNamespace(request=review), ())
    tokens = [f"token-{number}" for number in range(5 * identity.BURST)]
    pods = await asyncio.gather(*(identities.admit(f"Bearer {t}", "127.0.0.6") for t in tokens))
    assert [pod.uid for pod in pods] == tokens
