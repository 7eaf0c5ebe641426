"""Whom the console's server answers, and what it does before it calls a tool."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from pillion_cli.cluster import sidecar_client
from pillion_cli.console import api, guard, server, views
from pillion_core.errors import PillionError
from tests.console.client import Client
from tests.support.proxy import Proxy
from tests.support.scripted import Scripted, tool
from tests.support.waiting import wait_until

ABOUT = views.About(mode="local", title="files", version="1")


class Stand:
    """A source whose parts each test sets."""

    def __init__(self):
        self.now, self.checks, self.proxy = views.Overview(about=ABOUT), 0, None

    def overview(self):
        return self.now

    def check(self):
        self.checks += 1

    def sidecar(self, namespace, pod):
        return sidecar_client.at(self.proxy.url)

    def known_tools(self, namespace):
        return {"mail": ["send"]}

    def server(self, namespace, name):
        if name == "down":
            raise PillionError("cannot reach https://me:hunter2@host.test/s/K3Y/mcp?key=hunter2.")
        raise KeyError("hunter2")

    changes = login = held_call = query = server


@pytest.fixture
def source():
    return Stand()


@pytest.fixture
def console(source):
    with server.serving(source) as running:
        yield running


@pytest.fixture
def client(console):
    with Client(console.url) as opened:
        yield opened


@pytest.mark.parametrize(
    ("hosts", "origins", "is_answered"),
    [
        (["127.0.0.1:9000"], [], True),
        (["LocalHost:9000"], ["http://localhost:9000"], True),
        ([], [], False),
        (["127.0.0.1"], [], False),
        (["127.0.0.1:9001"], [], False),
        (["127.0.0.1:9000", "other.test"], [], False),
        (["other.test:9000"], ["http://other.test:9000"], False),
        (["localhost.other.test:9000"], [], False),
        (["127.0.0.1:9000"], ["http://127.0.0.1:9001"], False),
        (["127.0.0.1:9000"], ["https://127.0.0.1:9000"], False),
        (["127.0.0.1:9000"], ["null"], False),
    ],
)
def test_only_its_own_name_and_page_are_answered(hosts, origins, is_answered):
    assert (guard.foreign(hosts, origins, 9000) is None) == is_answered


def test_every_route_needs_the_token_and_its_own_host_and_origin(client, console, source):
    root, token = console.url.rstrip("/").rsplit("/", 1)
    routes = {(route.method, route.path) for route in api.Api(source).routes("/api")}
    for method, pattern in sorted({("GET", "/"), ("GET", "/index.html"), *routes}):
        path = re.sub(r"\{\w+\}", "x", pattern)
        for start, headers, status in (
            ("", {}, 401),
            (f"/{token[:-1]}", {}, 401),
            ("/%C3%A9", {}, 401),
            (f"/{token}", {"Host": "other.test"}, 403),
            (f"/{token}", {"Origin": "http://127.0.0.1:1"}, 403),
        ):
            refused = client.request(method, root + start + path, headers=headers, json={})
            assert refused.status_code == status
            assert token not in f"{refused.headers}{refused.text}"
    assert source.checks == 0
    assert client.post("check", json={}, headers={"Origin": root}).is_success
    assert source.checks == 1


def test_every_answer_is_confined_and_sets_no_cookie(client, console):
    with client.stream("GET", "live") as stream:
        others = (console.url, "overview", "absent", f"{console.url}%2e%2e/server.py")
        answers = [stream, *map(client.get, others)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 404, 404]
    for answer in answers:
        assert answer.headers["Referrer-Policy"] == "no-referrer"
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert "unsafe" not in answer.headers["Content-Security-Policy"]
        assert not {"set-cookie", "access-control-allow-origin"} & set(answer.headers)


def test_the_address_that_a_browser_is_started_with_works_once(client, console):
    address = console.single_use_url()
    assert console.url.split("/")[3] not in address
    assert console.url.endswith(client.get(address).headers["Location"])
    assert client.get(address).status_code == 401


def test_a_port_in_use_is_explained(client, source):
    with pytest.raises(PillionError, match="--port"), server.serving(source, client.base_url.port):
        pass


def test_bad_bodies_are_refused_with_the_cause(client, source):
    def refusal(content, path="check", form="application/json"):
        answer = client.post(path, content=content, headers={"Content-Type": form})
        return answer.status_code, answer.json()["error"]

    assert refusal("{}", form="text/plain") == (400, "the body must be application/json")
    assert refusal(b'{"a": "\xff"}')[0] == refusal('{"a":' * 100_000)[0] == 400
    assert refusal(" " * (api.MAX_BODY_BYTES + 1)) == (413, "the request is larger than 4 MiB")
    assert "verdict" in refusal('{"uid": "1", "verdict": "Maybe"}', "approvals/a/b")[1]
    long = client.act("approvals/a/b", 400, uid="1", verdict="Denied", reason="x" * 1001)
    assert "1000 characters" in long["error"]
    assert source.checks == 0


def test_an_error_never_carries_a_key(client, capsys):
    told = client.read("servers/a/down", 409)["error"]
    assert told == "cannot reach https://host.test/s/.../mcp?...."
    assert "KeyError" in client.read("servers/a/other", 500)["error"]
    assert "hunter2" not in client.received


def test_the_stream_sends_everything_and_then_only_what_has_changed(client, source):
    with client.live() as events:
        assert next(events).keys() == set(views.Overview.__struct_fields__)
        source.now = replace(source.now, namespaces=(views.Namespace(name="a\ud800"),))
        assert next(events) == {"namespaces": [{"name": "a\ud800", "injection": None}]}


def test_calls_that_wait_are_limited_and_leave_the_rest_working(client, source):
    entered, released = [], threading.Event()

    def sidecar(namespace, pod):
        entered.append(pod)
        released.wait(60)
        raise PillionError("gone")

    source.sidecar = sidecar
    with ThreadPoolExecutor(api.MAX_TRIALS) as pool:
        for _ in range(api.MAX_TRIALS):
            pool.submit(client.act, "pods/a/b/call", 409, tool="x")
        wait_until(lambda: len(entered) == api.MAX_TRIALS)
        assert client.act("pods/a/b/call", 429, tool="x")["kind"] == "limit"
        client.act("check")
        released.set()


async def test_a_pod_is_explained_and_only_a_harmless_tool_is_called_unconfirmed(client, source):
    reading = tool("read", annotations={"readOnlyHint": True}, description="Reads\u202e.")
    adding = tool("add", annotations={"destructiveHint": False})
    remote = await Scripted(tools=[reading, adding, "unhinted", "denied"]).start()

    def use():
        pod = client.read("pods/a/b")
        shown = {each["name"]: (each["server"], each["destructive"]) for each in pod["tools"]}
        assert shown == {
            "one__read": ("one", False),
            "one__add": ("one", False),
            "one__unhinted": ("one", True),
        }
        assert "Reads\\u202e." in [each["description"] for each in pod["tools"]]
        assert [each["tool"] for each in pod["missing"]] == ["denied", "send"]

        call = "pods/a/b/call"
        assert client.act(call, 428, tool="one__unhinted")["kind"] == "confirm"
        client.act(call, 404, tool="one__denied", confirmed=True)
        client.act(call, 404, tool="pillion__call_tool", arguments='{"name": "one__unhinted"}')
        client.act(call, 400, tool="one__read", arguments="[]")
        assert remote.got("tools/call") == []
        assert not client.act(call, tool="one__read", arguments=f'{{"n": {2**70}}}')["isError"]
        client.act(call, tool="one__unhinted", confirmed=True)

    try:
        with Proxy([remote.entry(tools={"deny": ["denied"]})], "--tool-search") as source.proxy:
            await asyncio.to_thread(use)
    finally:
        await remote.stop()
    sent = [(call.params["name"], call.params["arguments"]) for call in remote.got("tools/call")]
    assert sent == [("read", {"n": 2**70}), ("unhinted", {})]
