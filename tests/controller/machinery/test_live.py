"""What the controller reads, keeps and reads again, against an API that a test can stall."""

import asyncio

import pytest

from pillion_controller.machinery.live import Cluster
from pillion_kube.client.api import KubeError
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
