"""What the controller reads, keeps and reads again, against an API that a test can stall."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.machinery.live import Cluster
from pillion_controller.machinery.loop import Loop
from pillion_kube.client.api import KubeError
from pillion_kube.resources import nesting
from pillion_kube.resources.kinds import SECRET
from tests.support.waiting import eventually

KEY = ("team", "reader")


class Api:
    def __init__(self):
        self.values, self.gets, self.is_down = {"a": "1", "b": "2"}, [], False
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    async def get(self, kind, namespace, name):
        self.gets.append(name)
        value = self.values[name]
        await self.may_answer.wait()
        if self.is_down:
            raise KubeError("no answer")
        return {"metadata": {"name": name}, "data": value}


class Reader:
    def __init__(self):
        self.api, self.woken = Api(), []
        self.cluster = Cluster(self.api)
        [self.changes] = [watch.sink for watch in self.cluster.watches() if watch.kind is SECRET]

    def add(self, key):
        self.woken.append(key)

    async def read(self, name):
        found = await self.cluster.read(self, KEY, lambda lookup: lookup.get(SECRET, "team", name))
        return found["data"]

    def change(self, name, value):
        self.api.values[name] = value
        self.changes.put({"metadata": {"namespace": "team", "name": name}})


async def test_a_secret_is_kept_only_while_something_refers_to_it():
    reader = Reader()
    assert [await reader.read(name) for name in "aab"] == ["1", "1", "2"]
    assert reader.api.gets == ["a", "b"]
    assert list(reader.cluster.sources) == [(SECRET, "team", "b")]
    reader.change("a", "3")
    assert reader.woken == []
    reader.change("b", "4")
    assert (reader.woken, await reader.read("b")) == ([KEY], "4")
    reader.cluster.forget(reader, KEY)
    assert reader.cluster.sources == {}


def test_only_the_metadata_of_secrets_is_watched_and_they_are_not_listed():
    [watch] = [watch for watch in Cluster(None).watches() if watch.kind is SECRET]
    assert (watch.metadata_only, watch.sink.wants_all) == (True, False)


async def test_a_change_during_a_fetch_is_not_lost():
    reader = Reader()
    reader.api.may_answer.clear()
    reading = asyncio.create_task(reader.read("a"))
    await eventually(lambda: reader.api.gets)
    reader.change("a", "rotated")
    reader.api.may_answer.set()
    assert await reading == "rotated"


async def test_after_a_gap_in_the_watch_everything_is_read_again():
    reader = Reader()
    await reader.read("a")
    reader.api.values["a"] = "rotated unseen"
    reader.changes.retain("", set())
    assert (reader.woken, await reader.read("a")) == ([KEY], "rotated unseen")


async def test_a_secret_that_cannot_be_fetched_is_not_taken_for_a_deleted_one():
    reader = Reader()
    reader.api.is_down = True
    with pytest.raises(KubeError):
        await reader.read("a")
    reader.api.is_down = False
    assert await reader.read("a") == "1"


async def test_a_loop_coalesces_repeats_and_retries_a_key_that_fails():
    runs, release = [], asyncio.Event()

    async def work(key):
        runs.append(key[1])
        if key[1] == "slow":
            await release.wait()
        elif runs.count("broken") == 1:
            raise ZeroDivisionError

    loop = Loop("test", work)
    loop.add(("", "slow"))
    running = asyncio.create_task(loop.run())
    await eventually(lambda: runs)
    for name in ["slow"] * 50 + ["broken"]:
        loop.add(("", name))
    await eventually(lambda: runs.count("broken") == 2)
    assert runs.count("slow") == 1
    release.set()
    await eventually(lambda: runs.count("slow") == 2)
    running.cancel()


@given(st.text('[]{}"\\a'), st.sampled_from([1, nesting.MAX_DEPTH - 1, nesting.MAX_DEPTH, 5000]))
def test_json_is_cut_only_where_it_is_too_deep(text, depth):
    quoted = json.dumps(text)
    data = f'{{"a":{quoted},"deep":{"[" * depth}{quoted}{"]" * depth},"b":[{quoted}]}}'
    found = nesting.decode(data.encode())
    assert (found["a"], found["b"]) == (text, [text])
    inner = found["deep"]
    for _ in range(min(depth, nesting.MAX_DEPTH - 1)):
        [inner] = inner
    assert inner == (text if depth < nesting.MAX_DEPTH else None)
