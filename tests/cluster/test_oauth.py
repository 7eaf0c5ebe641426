"""One login keeps pods in two namespaces calling, through rotations and a controller's death."""

import json
import ssl
import subprocess
import time

import pytest

from tests.controller.oauth.browser import Login, state
from tests.controller.oauth.remote import Remote
from tests.controller.oauth.world import TOKENS
from tests.support.kube.certificates import Authority
from tests.support.kube.manifests import agent_pod, from_secret, mcp_server, secret
from tests.support.processes import require_tool
from tests.support.waiting import wait_until

ROTATIONS = 5
SHORT_LIFETIME = 8
# Lets a new controller take over, on a slow machine too, before the token runs out.
LONG_LIFETIME = 40

# Calls without a pause once it is told to, and prints each result.
CALLER = """
import asyncio, json, os, pathlib
from mcp import Client

async def main():
    while not pathlib.Path("/tmp/go").exists():
        await asyncio.sleep(0.05)
    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        while True:
            result = await client.call_tool("notes__search", {"query": "q"})
            print(json.dumps([result.is_error, result.content[0].text]), flush=True)
            await asyncio.sleep(0.05)

asyncio.run(main())
"""
ASKER = """
import json, os, urllib.error, urllib.request
call = json.dumps({"name": "search", "arguments": {"query": "q"}}).encode()
url = os.environ["AGENT_MCP_URL"].replace("/mcp", "/servers/notes/mcp/tools/call")
try:
    answer = urllib.request.urlopen(urllib.request.Request(url, call))
except urllib.error.HTTPError as error:
    answer = error
print(json.dumps(json.load(answer)["content"][0]["text"]))
"""
INTRUDER = """
import json, sys, urllib.error, urllib.request
try:
    print(urllib.request.urlopen(sys.argv[1], b"{}").status)
except urllib.error.HTTPError as error:
    print(error.code)
"""


@pytest.fixture
def ca():
    return Authority()


@pytest.fixture
def remote(cluster, ca):
    with Remote(cluster.address, ca.issue("CN=notes", [cluster.address])).running() as running:
        yield running


def results(namespace):
    return [json.loads(line) for line in namespace("logs", "agent", "-c", "agent").splitlines()]


def kill_leader(system):
    """With SIGKILL, so that it hands nothing over. Returns its pod's name."""
    name = system.get("lease", "pillion-controller")["spec"]["holderIdentity"]
    (container,) = system.get("pod", name)["status"]["containerStatuses"]
    kill = [require_tool("ctr"), "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL"]
    subprocess.run([*kill, container["containerID"].removeprefix("containerd://")], check=True)
    return name


def user_who_may_only_patch(cluster, namespace):
    namespace("create", "serviceaccount", "user")
    namespace("create", "role", "user", "--verb=get,patch", "--resource=mcpservers")
    account = f"--serviceaccount={namespace.namespace}:user"
    namespace("create", "rolebinding", "user", "--role=user", account)
    return {"KUBECONFIG": str(cluster.kubeconfig_for(namespace.namespace, "user"))}


@pytest.mark.long
def test_one_login_serves_two_namespaces(cluster, chart, new_namespace, remote, ca):
    home = new_namespace()
    guest = new_namespace(annotations={"pillion.dev/import": f"{home.namespace}/notes"})
    settings = {"shareWith": [guest.namespace], "tls": {"ca": from_secret("ca", "pem")}}
    home.apply(
        secret("ca", {"pem": ca.certificate}),
        mcp_server("notes", url=remote.url, authorization=TOKENS, pillion=settings),
    )
    for namespace in (home, guest):
        namespace.apply(agent_pod(command=("python", "-c", CALLER), restartPolicy="Never"))
    home.wait_for("mcpserver", "notes", lambda server: state(server) == "Required")
    for namespace in (home, guest):
        namespace.wait_ready("agent")

    command = f"pillion auth login notes -n {home.namespace}"
    assert command in guest.python("agent", ASKER)
    service = f"http://pillion-controller.{chart.kubectl.namespace}.svc:7413"
    start = f"{service}/api/v1/mcp-servers/notes/auth/start?namespace={home.namespace}"
    assert home.python("agent", INTRUDER, start) == 403

    remote.authority.lifetime = SHORT_LIFETIME
    with Login(home.namespace, env=user_who_may_only_patch(cluster, home)) as login:
        login.finish(ssl.create_default_context(cadata=ca.certificate))
    for namespace in (home, guest):
        wait_until(lambda n=namespace: n.python("agent", ASKER) == "notes results for q", "a call")
        namespace.exec("agent", "touch", "/tmp/go")
    wait_until(lambda: results(home) and results(guest), "the first calls", interval=0.2)

    def rotate(count):
        goal = len(remote.authority.tokens) + count
        wait_until(lambda: len(remote.authority.tokens) >= goal, f"{count} rotations")

    def rest():
        """Waits for a rotation that leaves the controller nothing to do for a while."""
        remote.authority.lifetime = LONG_LIFETIME
        soon = time.time() + LONG_LIFETIME - 1
        tokens = remote.authority.tokens
        token = wait_until(lambda: tokens[-1].expires_at > soon and tokens[-1], "a rotation")
        wait_until(lambda: home.secret("tokens")["access_token"] == token.access, "its storing")
        for namespace in (home, guest):
            calls = len(results(namespace))
            wait_until(lambda n=namespace, c=calls: len(results(n)) > c + 1, "calls with it")

    before = len(remote.refreshes)
    rotate(2)
    rest()
    killed = kill_leader(chart.kubectl)
    remote.authority.lifetime = SHORT_LIFETIME
    rotate(1)
    rest()
    chart.kubectl.wait_for(
        "pod", killed, lambda pod: pod["status"]["containerStatuses"][0]["restartCount"]
    )
    chart.kubectl.wait_ready(killed)

    for namespace in (home, guest):
        assert {tuple(result) for result in results(namespace)} == {(False, "notes results for q")}
    assert len(remote.refreshes) - before >= ROTATIONS
    assert set(remote.refreshes.values()) == {1}
    assert len(remote.grants("authorization_code")) == 1
