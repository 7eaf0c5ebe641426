"""An executor's sidecar, with the test in the agent's place."""

import contextlib
import copy
import json
import socket
import subprocess
import sys

import httpx2
import mcp
import pytest

from pillion_core.query_api import Plan
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def http(standing_pod):
    with httpx2.Client(base_url=standing_pod.proxy.url, timeout=60, verify=False) as client:
        yield client


@contextlib.contextmanager
def running(pod, http, **fields):
    """Holds a run of `writer`. Yields its Query's name, its headers, and the events to come."""
    name = pod.broker.offer(Plan("agent", "writer", "go", **fields))
    with http.stream("POST", "/queries/take", json={"wait": 20}) as taken:
        events = (json.loads(it[5:]) for it in taken.iter_lines() if it.startswith("data:"))
        run = next(events)
        assert run.keys() == {"id", "query", "type", "input", "attempt"}
        yield name, {"Pillion-Run": run["id"]}, events


def use(http, tool, headers=None, prefix=""):
    return http.post(f"{prefix}/mcp/tools/call", json={"name": tool}, headers=headers)


@contextlib.contextmanager
def changed(pod, http, change):
    def load(config):
        pod.proxy.write_text(json.dumps(config))
        wait_until(lambda: http.get("/status").json()["config"]["revision"] == config["revision"])

    config = copy.deepcopy(pod.config) | {"revision": "2"}
    change(config)
    load(config)
    try:
        yield
    finally:
        load(pod.config)


async def test_each_agent_has_its_own_tools_and_headers_and_the_pod_has_none(pod):
    async def names(path):
        async with mcp.Client(pod.proxy.url + path) as client:
            listed = [tool.name for tool in (await client.list_tools()).tools]
            if listed:
                await client.call_tool("db__read", {})
            return listed

    assert await names("/agents/reader/mcp") == ["db__read"]
    assert len(await names("/agents/writer/mcp")) == 5
    assert await names("/mcp") == []
    assert [each["x-tenant"] for each in pod.headers] == ["spec", "agent"]


def test_an_agents_routes_reach_nothing_beyond_that_agent(pod, http):
    assert use(http, "db__write", prefix="/agents/reader").status_code == 404
    assert use(http, "db__read", prefix="/agents/nobody").status_code == 404
    assert use(http, "db__read").status_code == 404
    assert pod.headers == []
    page = http.get("/agents/writer").json()
    assert (page["prompt"], page["model"]["path"]) == ("Write.", "/agents/writer/models/default")
    body = {"messages": [{"role": "user", "content": "hi"}]}
    statuses = [
        http.post(f"{prefix}/models/default/chat/completions", json=body).status_code
        for prefix in ("/agents/writer", "/agents/reader", "")
    ]
    assert statuses == [200, 404, 404]


def test_a_runs_headers_go_with_its_id_alone_and_end_with_it(pod, http):
    own = {"db": {"Authorization": "Bearer token-of-ann"}}
    with running(pod, http, server_headers=own) as (name, run, events):
        pages = [http.get(path, headers=run).text for path in ("/agent", "/status")]
        assert "token-of-ann" not in "".join(pages)
        use(http, "db__read", run, "/agents/writer")
        use(http, "db__read", None, "/agents/writer")
        assert use(http, "db__read", run, "/agents/reader").status_code == 403
        theirs = {"Pillion-Overrides": json.dumps({"db": {"Authorization": "Bearer other"}})}
        assert use(http, "db__read", run | theirs).status_code == 400
        result = {"id": run["Pillion-Run"], "outcome": "done", "content": "ok"}
        assert [http.post("/queries/settle", json=result).status_code for _ in "12"] == [204, 410]
        assert next(events) == {"reason": "its outcome is done"}
    assert use(http, "db__read", run).status_code == 410
    sent = [each["authorization"] for each in pod.headers]
    assert sent == ["Bearer token-of-ann", "Bearer from-login"]
    assert len(pod.broker.heard(name, "settle")) == 1


def test_the_broker_hears_of_a_write_first_and_then_of_the_agents_death(pod, http):
    with running(pod, http) as (name, run, _):
        for tool in ("db__read", "db__write", "db__write"):
            assert not use(http, tool, run).json().get("isError")
    assert pod.broker.ending(name)["outcome"] == "failed"
    told = [step for step, _ in pod.broker.told[name] if step != "progress"]
    assert told == ["take", "write", "settle"]


def test_a_write_is_not_sent_once_the_query_is_another_executors(pod, http):
    with running(pod, http) as (name, run, events):
        pod.broker.lost_unnoticed[name] = "the lease ran out"
        assert "not sent, because the lease ran out" in use(http, "db__write", run).text
        assert next(events) == {"reason": "the lease ran out"}
    assert pod.headers == []


def test_a_plan_that_does_not_open_is_handed_back(pod, http):
    name = pod.broker.offer(Plan("agent", "writer", "go"), key=b"another namespace's key")
    assert http.post("/queries/take", json={"wait": 20}).status_code == 204
    assert pod.broker.ending(name)["outcome"] == "handed-back"


def test_a_new_config_binds_a_run_that_is_under_way(pod, http):
    with running(pod, http) as (name, run, _):
        with changed(pod, http, lambda config: config["agents"][0].update(deny=["db__read"])):
            assert use(http, "db__read", run).status_code == 404
        with changed(pod, http, lambda config: config["agents"].pop(0)):
            assert "does not exist" in pod.broker.ending(name)["content"]
            assert use(http, "db__read", run).status_code == 410


def test_a_server_that_joins_a_run_with_overrides_does_not_get_its_shared_credential(pod, http):
    def add(config):
        config["servers"].append(config["servers"][0] | {"name": "new"})
        config["agents"][0]["tools"].append({"server": "new", "tool": "read"})

    own = {"db": {"Authorization": "Bearer token-of-ann"}}
    with running(pod, http, server_headers=own) as (_, run, _), changed(pod, http, add):
        assert "added or replaced" in use(http, "new__read", run).text
        assert not use(http, "db__read", run).json().get("isError")
    assert [each["authorization"] for each in pod.headers] == ["Bearer token-of-ann"]


def test_a_query_that_was_given_to_an_abandoned_request_is_handed_back(pod, http):
    pod.broker.is_slow = True
    name = pod.broker.offer(Plan("agent", "writer", "go"))
    body = b'{"wait": 20}'
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as agent:
        head = b"POST /queries/take HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        agent.sendall(head % len(body) + body)
        wait_until(lambda: pod.broker.heard(name, "take"), "the request")
    assert pod.broker.ending(name)["outcome"] == "handed-back"
    pod.broker.is_slow = False


def test_a_servers_limits_hold_for_all_agents_and_runs_together(pod, http):
    def limit(config):
        config["servers"].append(config["servers"][0] | {"name": "slow", "toolCallTimeout": 5})
        config["servers"][1]["limits"] = {"callsPerMinute": 1}
        for agent in config["agents"][:2]:
            agent["tools"].append({"server": "slow", "tool": "read"})

    with changed(pod, http, limit), running(pod, http) as (_, run, _):
        assert not use(http, "slow__read", prefix="/agents/reader").json().get("isError")
        assert use(http, "slow__read", run).json()["isError"]
    assert len(pod.headers) == 1


@pytest.mark.parametrize("body", [b"[", b'{"wait": 999}', b"\xff", b"[" * 5000])
def test_a_malformed_request_is_refused(http, body):
    assert http.post("/queries/take", content=body).status_code == 400
    assert http.post("/queries/settle", content=body).status_code == 400


def test_a_sidecar_with_neither_annotation_loads_none_of_this():
    code = "import sys, pillion_runtime.proxy.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    words = ("executor", "query", "models", "templates")
    assert [it for it in loaded if it.startswith("pillion") and any(w in it for w in words)] == []
