"""A Query's way from its creation to its answer, through the controller and either broker."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from pillion_core.query_api import MAX_CONTENT_BYTES
from tests.apiserver.controller import Controller
from tests.apiserver.queries.parts import completed, resource
from tests.support.kube import manifests
from tests.support.waiting import wait_until

ADAS = {"valueFrom": manifests.from_secret("ada", "token")}


def as_ada(**more):
    headers = [{"name": "Authorization", "value": ADAS}]
    return [{"resourceType": "mcpserver", "headers": headers, **more}]


def test_a_query_says_that_it_has_no_executor_and_is_answered_once_it_has(team, brokers):
    name = team.ask(input="Weather in {{.city}}?", parameters=[{"name": "city", "value": "Oslo"}])
    message = completed(team.reaches(name, "queued", "NoExecutor"))["message"]
    assert "`pillion agent --queries`" in message
    assert 'pillion.dev/agents: "writer"' in message

    executor = team.executor("executor", "critic, writer")
    team.reaches(name, "queued", "QueryQueued")
    lease, plan = executor.take()
    assert (plan.type, plan.name, plan.input) == ("agent", "writer", "Weather in Oslo?")
    assert completed(team.query(name))["reason"] == "QueryRunning"

    usage = {"promptTokens": 7, "completionTokens": 3, "cachedTokens": 2}
    for broker in brokers:
        assert executor.at(broker).settle(lease, content="Rain.", usage=usage) == {}
    query = team.query(name)
    response = query["status"]["response"]
    assert json.loads(response.pop("raw")) == [{"role": "assistant", "content": "Rain."}]
    assert response == {"target": query["spec"]["target"], "content": "Rain.", "phase": "done"}
    assert query["status"]["tokenUsage"] == usage | {"totalTokens": 10}
    assert (completed(query)["status"], completed(query)["reason"]) == ("True", "QuerySucceeded")
    table = team.kubectl("get", "queries")
    assert re.fullmatch(
        rf"NAME +TYPE +PHASE +DURATION +AGE\n{name} +user +done +\S+s +\S+\n", table
    )


def test_a_secret_reaches_the_sidecar_but_neither_the_status_nor_the_broker(team, executor):
    name = team.ask(overrides=as_ada(), parameters=[{"name": "token", **ADAS}])
    assert "hunter2" not in json.dumps(team.reaches(name, "queued"))
    lease, plan = executor.take()
    assert plan.server_headers == {"files": {"Authorization": "Bearer hunter2"}}
    assert (plan.secret_headers, plan.secret_parameters) == (("Authorization",), ("token",))
    executor.settle(lease)
    assert "plan" not in team.query(name)["status"]["pillion"]
    account = "--as=system:serviceaccount:pillion-system:pillion-broker"
    assert team.kubectl.run("auth", "can-i", "get", "secret/ada", account).stdout.strip() == "no"


def test_each_query_goes_to_one_of_the_pods_that_race_for_it_at_both_brokers(team, brokers):
    def drain(executor):
        leases = []
        while found := executor.try_taking():
            leases.append(found["assignment"]["lease"]["query"])
        return leases

    names = [team.ask() for _ in range(12)]
    executors = [team.executor(f"pod-{n}").at(brokers[n % 2]) for n in range(4)]
    for name in names:
        team.reaches(name, "queued", "QueryQueued")
    taken = []
    with ThreadPoolExecutor(4) as pool:

        def race():
            taken.extend(name for found in pool.map(drain, executors) for name in found)
            return len(taken) >= len(names)

        wait_until(race, "every Query to be taken")
    assert sorted(taken) == sorted(names)


def test_a_pod_gets_only_what_it_selects_and_touches_only_what_it_holds(team, executor, brokers):
    name, other = team.ask(), team.executor("other", "critic")
    team.reaches(name, "queued")
    assert other.try_taking() == {}
    assert executor.try_taking(revision="an-older-config") == {}
    plain = type(executor)(team, brokers[0], team.pod("plain").token)
    assert "annotate it pillion.dev/agents" in plain.try_taking()["message"]

    lease, _ = executor.take(id="the-same-request-twice")
    assert executor.at(brokers[1]).take(id="the-same-request-twice")[0] == lease
    assert "another executor" in other.settle(lease)["lost"][0]["reason"]
    assert other.send("write", lease=lease, tool="files__write")["lost"]
    status = team.query(name)["status"]
    assert (status["phase"], status["pillion"]["attempts"]) == ("running", 1)


def test_a_silent_executors_query_starts_over_unless_it_had_begun_a_write(team, new_broker):
    first, second = team.executor("first"), team.executor("second")
    wrote = team.ask()
    writing, _ = first.take()
    assert first.send("write", lease=writing, tool="files__write") == {}
    read = team.ask()
    reading, _ = first.take()

    # Any replica ends a lease, so one that is impatient ends these.
    with new_broker("--query-lease-seconds=2"):
        content = team.reaches(wrote, "error")["status"]["response"]["content"]
        assert "pod first stopped responding" in completed(team.reaches(read, "queued"))["message"]
    assert "could repeat a write. It had called files__write" in content
    again, _ = second.take()
    assert again["query"] == read
    assert first.send("write", lease=reading, tool="files__write")["lost"]
    assert first.settle(reading, content="Late.")["lost"]
    assert first.settle(writing, content="Late.")["lost"]
    assert second.settle(again) == {}
    assert team.query(read)["status"]["response"]["content"] == "Hello."
    assert team.query(wrote)["status"]["response"]["content"] == content


def test_cancel_stops_a_waiting_query_and_a_running_one(team, executor, brokers):
    running = team.ask()
    lease, _ = executor.take()
    waiting = team.ask()
    for name in (running, waiting):
        team.edit(name, cancel=True)
    assert executor.at(brokers[1]).why_lost(lease) == "The Query was canceled"
    for name in (running, waiting):
        team.reaches(name, "canceled", "QueryCanceled")
    assert executor.settle(lease)["lost"]
    assert executor.try_taking() == {}


def test_a_wait_for_approval_shows_as_input_required(team, executor):
    name = team.ask()
    lease, _ = executor.take()
    executor.send("progress", lease=lease, approvals=["delete-1"])
    message = completed(team.reaches(name, "input-required"))["message"]
    assert f"pillion approvals show delete-1 -n {team.name}" in message
    executor.send("progress", lease=lease, step="calling files__delete")
    assert "calling files__delete" in completed(team.reaches(name, "running"))["message"]


def test_what_pillion_cannot_honour_fails_the_query_with_the_reason(team):
    asked = {
        team.ask(serviceAccount="reader"): "serviceAccount: Pillion acts as no other account",
        team.ask("team/desk"): "Pillion has no Team",
        team.ask(input="{{.token}}", parameters=[{"name": "token", **ADAS}]): "from a Secret",
    }
    for name, cause in asked.items():
        assert cause in team.reaches(name, "error", "QueryErrored")["status"]["response"]["content"]
    refusal = team.kubectl.run("create", "-f-", input=json.dumps(resource("Query", "q", input="?")))
    assert "set a target, or a selector" in refusal.stderr


def test_a_long_answer_is_cut_to_fit_and_says_so(team, executor):
    name = team.ask(input="<" * 40_000)
    lease, _ = executor.take()
    assert executor.settle(lease, content="<" * 300_000, cut=5) == {}
    query, kept = team.query(name), MAX_CONTENT_BYTES // 6
    assert query["status"]["response"]["content"] == "<" * kept
    assert query["status"]["response"]["cutCharacters"] == 300_005 - kept
    assert f"{300_005 - kept} characters did not fit" in completed(query)["message"]


def test_a_selector_finds_agents_first_and_a_tool_gets_its_arguments(team, executor):
    team.ask(None, selector={})
    assert executor.take()[1].name == "critic"
    team.ask(None, "notes.txt", selector={"matchLabels": {"reads": "yes"}})
    plan = executor.take()[1]
    assert (plan.type, plan.server, plan.tool) == ("tool", "files", "read")
    assert json.loads(plan.input) == {"input": "notes.txt"}


@pytest.mark.long
def test_timeouts_end_the_wait_and_the_run_and_the_ttl_deletes(team, executor):
    name = team.ask("agent/absent", timeout="2s")
    content = team.reaches(name, "error", "TimedOutInQueue")["status"]["response"]["content"]
    assert 'Agent "absent" is not in namespace' in content
    team.edit(name, ttl="1s")
    wait_until(lambda: team.query(name) is None, "the deletion")

    name = team.ask()
    lease, _ = executor.take()
    team.edit(name, timeout="1s")
    assert "longer than its timeout of 1s" in executor.why_lost(lease)
    team.reaches(name, "error", "TimedOutInExecution")


@pytest.mark.long
def test_a_query_waits_for_what_is_applied_after_it_and_follows_a_changed_secret(team, executor):
    token = {"valueFrom": manifests.from_secret("late", "token")}
    name = team.ask("agent/late", parameters=[{"name": "token", **token}])
    team.reaches(name, "pending", "QueryNotStarted")
    team.kubectl.apply(resource("Agent", "late", tools=[{"type": "mcp", "name": "files-late"}]))
    assert 'Tool "files-late"' in completed(team.reaches(name, "provisioning"))["message"]
    binding = {"mcpServerRef": {"name": "files"}, "toolName": "late"}
    team.kubectl.apply(
        resource("Tool", "files-late", type="mcp", mcp=binding),
        manifests.secret("late", {"token": "old"}),
    )
    before = team.reaches(name, "queued")["status"]["pillion"]["plan"]["sealed"]
    team.kubectl.apply(manifests.secret("late", {"token": "new"}))
    wait_until(lambda: team.query(name)["status"]["pillion"]["plan"]["sealed"] != before)
    assert executor.take()[1].parameters == {"token": "new"}


@pytest.mark.long
def test_a_reference_that_stays_missing_fails_the_query(team):
    name = team.ask(overrides=as_ada(labelSelector={"matchLabels": {"kind": "typo"}}))
    content = team.reaches(name, "error", "QueryErrored")["status"]["response"]["content"]
    assert "files would get its shared credential" in content


@pytest.mark.long
def test_a_lease_outlasts_its_broker_and_renewals_keep_it(team, executor, new_broker):
    name = team.ask()
    with new_broker() as broker:
        lease, _ = executor.at(broker).take()
    with new_broker("--query-lease-seconds=4") as broker:
        started = team.query(name)["status"]["pillion"]["run"]["renewedAt"]

        def has_outlasted_two_leases():
            assert executor.at(broker).send("renew", leases=[lease], wait=20) == {}
            return team.query(name)["status"]["pillion"]["run"]["renewedAt"] > started + 10

        wait_until(has_outlasted_two_leases)
        assert executor.at(broker).settle(lease) == {}


@pytest.mark.long
def test_with_no_broker_a_query_says_how_to_start_one(namespace, controller_kubeconfig):
    with Controller(controller_kubeconfig, f"--namespace={namespace.namespace}"):
        namespace.apply(resource("Query", "q", input="?", target={"type": "agent", "name": "a"}))
        query = namespace.wait_for("query", "q", lambda found: found.get("status"))
    assert (query["status"]["phase"], completed(query)["reason"]) == ("pending", "NoBroker")
    assert "--set broker.enabled=true" in completed(query)["message"]
