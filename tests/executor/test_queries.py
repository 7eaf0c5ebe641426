"""`pillion agent --queries` beside its sidecar answers Queries, and sees none of their secrets."""

import json

import pytest

from pillion_core.query_api import MAX_CONTENT_BYTES, Plan
from tests.agent.model import Say, call, fail, steps
from tests.agent.workers import probe
from tests.executor.conftest import MODEL_KEY
from tests.support.processes import PILLION, Process, free_port
from tests.support.waiting import wait_until

ANN = "Bearer token-of-ann"


def start_agent(pod, **variables):
    port = free_port()
    given = {"AGENT_MCP_URL": f"{pod.proxy.url}/mcp", "AGENT_HEALTH_PORT": str(port), **variables}
    process = Process(*PILLION, "agent", "--queries", env=given)
    process.get = lambda path: probe(process, port, path)
    return process


@pytest.fixture(scope="module", autouse=True)
def agent(standing_pod):
    with start_agent(standing_pod, AGENT_MAX_RETRIES="0", AGENT_LOG_LEVEL="debug") as process:
        wait_until(lambda: process.get("/readyz") == (200, "ok"), "the agent to be ready")
        yield process
        for secret in (MODEL_KEY, "token-of-ann", "from-login"):
            assert secret not in process.output + standing_pod.proxy.output


def ask(pod, text="go", target="agent/writer", **fields):
    return pod.broker.offer(Plan(*target.split("/"), text, **fields))


def answer(pod, *arguments, **fields):
    ending = pod.broker.ending(ask(pod, *arguments, **fields))
    return ending["outcome"], ending["content"]


def test_an_agent_answers_with_its_prompt_tools_and_model_and_its_tokens_are_counted(pod):
    pod.model.script = steps(call(("db__read", {"row": 1})))
    name = ask(pod, "What is in row 1?")
    ending = pod.broker.ending(name)
    assert (ending["outcome"], ending["content"]) == ("done", "noted {'row': 1}")
    assert ending["usage"] == {"promptTokens": 20, "completionTokens": 6, "cachedTokens": 6}
    first = pod.model.requests[0]
    assert (first.system, first.prompt) == ("Write.", "What is in row 1?")
    assert (first.body["temperature"], first.body["max_tokens"]) == (0.25, 77)
    assert first.headers["authorization"] == f"Bearer {MODEL_KEY}"
    assert "pillion-run" not in first.headers | pod.headers[0]
    assert pod.broker.heard(name, "write") == []
    (line,) = wait_until(lambda: [it for it in pod.proxy.log("tool call") if it["query"] == name])
    assert line["agent"] == "writer"


def test_headers_merge_in_arks_order_and_each_run_has_only_its_own(pod):
    pod.model.script = lambda it: steps(call(("db__stall", {"who": it.prompt})))(it)
    own = {"db": {"authorization": ANN, "x-tenant": "query"}}
    names = [
        ask(pod, "ann", server_headers=own, model_headers={"default": {"x-team": "query"}}),
        ask(pod, "nobody"),
    ]
    wait_until(lambda: len(pod.headers) == 2, "both runs to be under way")
    pod.released.set()
    assert [pod.broker.ending(name)["outcome"] for name in names] == ["done", "done"]
    keys = ("authorization", "x-spec", "x-agent", "x-tenant")
    assert {it["arguments"]["who"]: [it[key] for key in keys] for it in pod.headers} == {
        "ann": [ANN, "spec", "agent", "query"],
        "nobody": ["Bearer from-login", "spec", "agent", "agent"],
    }
    teams = {(it.prompt, it.headers["x-team"]) for it in pod.model.requests}
    assert teams == {("ann", "query"), ("nobody", "agent")}


def test_a_server_that_echoes_a_querys_credential_does_not_give_it_to_the_agent(pod):
    pod.model.script = steps(call(("db__echo", {})))
    outcome, text = answer(pod, server_headers={"db": {"Authorization": ANN}})
    assert (outcome, text) == ("done", "you sent [redacted]")


def test_parameters_fill_the_prompt_unless_they_are_missing_or_secret(pod):
    pod.model.script = lambda request: Say(request.system)
    given = {"language": "Welsh"}
    assert answer(pod, "go", "agent/poet", parameters=given) == ("done", "Speak Welsh.")
    outcome, why = answer(pod, "go", "agent/poet")
    assert outcome == "error"
    assert "language" in why
    outcome, why = answer(
        pod, "go", "agent/poet", parameters=given, secret_parameters=("language",)
    )
    assert outcome == "error"
    assert "comes from a Secret" in why
    assert len(pod.model.requests) == 1


def test_a_model_target_is_one_completion_with_no_prompt_and_no_tools(pod):
    pod.model.script = lambda request: Say(f"echo {request.prompt}")
    assert answer(pod, "hello", "model/default") == ("done", "echo hello")
    (request,) = pod.model.requests
    assert (len(request.body["messages"]), request.tools) == (1, {})


def test_a_tool_target_is_one_call_with_no_model(pod):
    given = json.dumps({"row": 2**63 + 1})
    name = ask(pod, given, "tool/db-write", server="db", tool="write")
    assert pod.broker.ending(name)["content"] == f"noted {{'row': {2**63 + 1}}}"
    assert [it["tool"] for it in pod.broker.heard(name, "write")] == ["db__write"]
    assert pod.model.requests == []


def test_a_failure_ends_the_query_with_its_cause_and_the_tokens_so_far(pod):
    pod.model.script = steps(call(("db__read", {})), fail(400, f"{MODEL_KEY} is too poor"))
    ending = pod.broker.ending(ask(pod))
    assert ending["outcome"] == "error"
    assert ending["content"] == "Model default answered 400: [redacted] is too poor"
    assert ending["usage"]["promptTokens"] == 10
    outcome, why = answer(pod, "go", "agent/reader")
    assert (outcome, why.partition(";")[0]) == ("error", "Agent reader has no Model")


def test_a_query_whose_credential_is_refused_fails_without_asking_the_model(pod):
    pod.server.key = "Bearer from-login"
    outcome, why = answer(pod, server_headers={"db": {"Authorization": ANN}})
    pod.server.key = None
    assert (outcome, pod.model.requests) == ("error", [])
    assert "401" in why


def test_a_long_answer_is_cut_to_what_can_be_stored(pod):
    pod.model.script = steps(Say("x" * 2 * MAX_CONTENT_BYTES))
    ending = pod.broker.ending(ask(pod))
    assert len(ending["content"]) + ending["cut"] == 2 * MAX_CONTENT_BYTES
    assert 0 < len(ending["content"]) <= MAX_CONTENT_BYTES


def test_a_held_call_is_reported_and_counts_as_a_write_only_once_it_is_approved(pod):
    pod.model.script = steps(call(("db__drop", {})))
    name = ask(pod)
    (approval,) = wait_until(pod.person.waiting, "the question")
    wait_until(lambda: any(it.get("approvals") for it in pod.broker.heard(name, "progress")))
    progress = pod.broker.heard(name, "progress")[-1]
    assert (progress["approvals"], progress["step"]) == ([approval], "calling db__drop")
    assert pod.broker.heard(name, "write") == pod.headers == []
    pod.person.answer(approval, True)
    assert pod.broker.ending(name)["outcome"] == "done"
    assert len(pod.broker.heard(name, "write")) == len(pod.headers) == 1


def test_a_canceled_query_stops_and_frees_its_place(pod, agent):
    pod.model.script = steps(call(("db__stall", {})), call(("db__write", {})))
    name = ask(pod)
    wait_until(lambda: pod.headers, "the first call")
    pod.broker.canceled[name] = "the Query was canceled"
    wait_until(lambda: "pillion_agent_running_tasks 0.0" in agent.get("/metrics")[1])
    assert len(pod.model.requests) == len(pod.headers) == 1
    assert pod.broker.heard(name, "settle") == []


@pytest.mark.long
def test_sigterm_hands_back_a_query_that_outlasts_the_drain(pod, agent):
    agent.popen.terminate()
    assert agent.popen.wait(10) == 0
    pod.model.script = steps(call(("db__stall", {})))
    with start_agent(pod, AGENT_DRAIN_SECONDS="0") as second:
        name = ask(pod)
        wait_until(lambda: pod.headers, "the call")
        second.popen.terminate()
        assert pod.broker.ending(name)["outcome"] == "handed-back"
