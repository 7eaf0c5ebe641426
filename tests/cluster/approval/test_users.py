"""Two users log in with a browser, and one agent pod acts for both without holding their tokens."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from benchmarks.cluster import readings
from tests.cli.invoking import invoke
from tests.cluster.approval.conftest import LOGIN_PORT
from tests.oidc.browser import Browser
from tests.oidc.provider import CA
from tests.oidc.server import Protected
from tests.support.kube import manifests
from tests.support.processes import Process, require_tool
from tests.support.waiting import wait_until

CALLS, BATCH = 1000, 100
USERS = ["ann", "bob"]
WHOAMI = "notes__whoami"
NEEDS_LOGIN = "has not logged in"


class Chat:
    """The pod `agent`, which runs `chat_agent`."""

    def __init__(self, namespace, oidc):
        self.namespace, self.pod = namespace, namespace.get("pod", "agent")
        self.jwts = {user: oidc.jwt(user) for user in USERS}

    def ask(self, tool, *users):
        """Each is a user's name, or else a JWT."""
        order = [tool, [self.jwts.get(user, user) for user in users]]
        url = f"http://{self.pod['status']['podIP']}:8000"
        return httpx2.post(url, json=order, timeout=120, trust_env=False).raise_for_status().json()

    def pillion(self, *words):
        done = invoke(*words, "-n", self.namespace.namespace)
        assert done.exit_code == 0, done.output
        return done.output

    def contents(self, container):
        """The memory of the container's process, and the files that did not come with its image."""
        status = readings.container_status(self.pod, container)
        process = Path(f"/proc/{readings.container_pid(status)}")
        regions = re.findall(r"^(\w+)-(\w+) rw", (process / "maps").read_text(), re.MULTILINE)
        with (process / "mem").open("rb", buffering=0) as memory:
            for start, end in ((int(start, 16), int(end, 16)) for start, end in regions):
                # A region may have been given back since it was listed.
                with contextlib.suppress(OSError):
                    memory.seek(start)
                    yield memory.read(end - start)
        for folder in ("run", "tmp", "etc/pillion", "dev/shm"):
            files = (process / "root" / folder).rglob("*")
            yield from (file.read_bytes() for file in files if file.is_file())


@pytest.fixture
def browser(cluster, chart, broker):
    """It reaches the login pages as the docs say to for a trial."""
    where = f"--kubeconfig={chart.kubectl.kubeconfig}", "-n", chart.kubectl.namespace
    forward = "port-forward", "service/pillion-broker-login", f"{LOGIN_PORT}:80"
    with (
        Browser(cluster.address) as running,
        Process(require_tool("kubectl"), *where, *forward, port=LOGIN_PORT),
    ):
        yield running


@pytest.fixture
def notes(cluster, oidc):
    with Protected(oidc, cluster.address).running() as running:
        yield running


@pytest.fixture
def chat(broker, namespace, oidc, notes):
    settings = {
        "oauth": {"mode": "perUser"},
        "tls": {"ca": manifests.from_secret("ca", "pem")},
        "tools": {"approval": [{"tools": ["*"], "when": "has(user.intern)"}]},
    }
    source = Path(__file__).with_name("chat_agent.py").read_text()
    waiting = {"pillion.dev/wait-for": "notes"}
    agent = manifests.agent_pod(command=("python", "-c", source), annotations=waiting)
    agent["spec"]["containers"][0]["readinessProbe"] = {
        "tcpSocket": {"port": 8000},
        "periodSeconds": 1,
    }
    namespace.apply(
        manifests.secret("ca", {"pem": CA.certificate}),
        manifests.mcp_server("notes", url=notes.url, pillion=settings),
        agent,
        manifests.agent_pod("other", annotations=waiting),
    )
    namespace.wait_ready("agent", "other")
    return Chat(namespace, oidc)


def log_in(chat, browser):
    assert chat.ask(None, *USERS, None) == [["notes__login"], ["notes__login"], []]
    answers = chat.ask("notes__login", "ann") + chat.ask(WHOAMI, "bob")
    anns, bobs = (answer.split()[-1] for answer in answers)
    assert "Logged in" not in browser.visit(anns, "bob").text
    assert all(NEEDS_LOGIN in answer for answer in chat.ask(WHOAMI, *USERS))
    browser.log_in(anns, "ann")
    browser.log_in(bobs, "bob")
    wait_until(lambda: chat.ask(None, *USERS) == [[WHOAMI]] * 2, "their tools")


def call_across_expiry(chat, oidc):
    first, made, order = oidc.issued("access_token"), 0, USERS * (BATCH // 2)
    while made < CALLS or any(oidc.inspect(token)["active"] for token in first):
        assert chat.ask(WHOAMI, *order) == order
        made += BATCH
    assert chat.ask(WHOAMI, *USERS) == USERS
    assert oidc.events("refused") == []


def approve_as_whom_the_broker_verified(chat, oidc, pool):
    held = pool.submit(chat.ask, WHOAMI, oidc.jwt("bob", intern=True))
    (record,) = wait_until(lambda: chat.namespace.items("toolapprovals"), "the request")
    name = record["metadata"]["name"]
    assert "bob" in chat.pillion("approvals", "show", name)
    chat.pillion("approvals", "approve", name)
    assert held.result() == ["bob"]


def log_ann_out_while_both_call(chat, pool):
    logout = pool.submit(chat.pillion, "auth", "logout", "notes", "--user=ann")

    def is_out():
        answers = chat.ask(WHOAMI, *USERS * 10)
        assert answers[1::2] == ["bob"] * 10
        assert all(answer == "ann" or NEEDS_LOGIN in answer for answer in answers[::2]), answers
        return logout.done() and "ann" not in answers

    wait_until(is_out, "ann's calls to stop", timeout=30)
    logout.result()
    listed = chat.pillion("auth", "users", "notes")
    assert ("ann" in listed, "bob" in listed) == (False, True)


def logs(kubectl):
    pods = (pod["metadata"]["name"] for pod in kubectl.items("pods"))
    return "".join(kubectl.run("logs", pod, "--all-containers").stdout for pod in pods)


def test_each_call_arrives_with_its_own_users_token(chart, chat, browser, oidc, notes, monkeypatch):
    log_in(chat, browser)
    call_across_expiry(chat, oidc)
    monkeypatch.setenv("PILLION_USER", chat.jwts["ann"])
    assert chat.pillion("call", WHOAMI, "--pod=other") == "ann\n"
    with ThreadPoolExecutor(1) as pool:
        approve_as_whom_the_broker_verified(chat, oidc, pool)
        log_ann_out_while_both_call(chat, pool)

    issued = oidc.issued()
    assert notes.seen <= set(oidc.issued("access_token"))
    live = [each for each in map(oidc.inspect, issued) if "notes" in each.get("scope", "")]
    assert {each["sub"] for each in live} == {"bob"}

    def found(tokens, parts):
        return {token for part in parts for token in tokens if token.encode() in part}

    # The sidecar does hold access tokens, which shows that the search can find them.
    in_sidecar = found(issued, chat.contents("pillion-proxy"))
    assert in_sidecar
    assert in_sidecar.isdisjoint(oidc.issued("refresh_token"))
    assert not found(issued, chat.contents("agent"))
    written = logs(chat.namespace) + logs(chart.kubectl)
    lines = [json.loads(line) for line in written.splitlines() if '"tool call"' in line]
    assert len(lines) > CALLS
    callers = {(e["namespace"], e["pod"], e["service_account"], e["user"]) for e in lines}
    expected = ("agent", "ann"), ("agent", "bob"), ("other", "ann")
    assert callers == {(chat.namespace.namespace, pod, "default", user) for pod, user in expected}
    stored = str([chat.namespace.secret("pillion-config"), chat.namespace.items("userlogins")])
    assert not found([*issued, *chat.jwts.values()], [written.encode(), stored.encode()])
