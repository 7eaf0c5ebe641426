"""stdio servers in the agent's own pod, on its volumes, under Pod Security `restricted`."""

import json

import pytest

from tests.support import mirror
from tests.support.kube.agent import use_tools
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import (
    RESTRICTED,
    agent_pod,
    container,
    from_secret,
    secret,
    stdio_server,
)
from tests.support.kube.node import RUNNER_IMAGE
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("packages")

TOKEN = "token-c41d09e2-for-a-pod"
WORK = [{"name": "work", "mountPath": "/work"}]
# Each side changes a file that the other made. The first list must already have the tools.
EDITOR = """
import asyncio, os, pathlib
from mcp import Client

async def main():
    pathlib.Path("/work/mine").write_text("from the agent")
    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        assert "files__edit_file" in [tool.name for tool in (await client.list_tools()).tools]
        edits = [{"oldText": "agent", "newText": "server"}]
        await client.call_tool("files__edit_file", {"path": "/work/mine", "edits": edits})
        await client.call_tool("files__write_file", {"path": "/work/its", "content": "made"})
    with open("/work/its", "a") as file:
        file.write(" and changed")
    print(*(pathlib.Path("/work", name).read_text() for name in ("mine", "its")), sep=", ")

asyncio.run(main())
"""
STATUS = """
import asyncio, os
from mcp import Client

async def main():
    async with Client(os.environ["AGENT_MCP_URL"]) as client:
        assert "git__git_status" in [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("git__git_status", {"repo_path": "/work/repo"})
        print(result.content[0].text)

asyncio.run(main())
"""


@pytest.fixture
def team(new_namespace):
    return new_namespace(labels=RESTRICTED)


def on_a_volume(server, *command, **spec):
    annotations = {"pillion.dev/run": server, "pillion.dev/run-volumes": "work"}
    volumes = [{"name": "work", "emptyDir": {}}]
    pod = agent_pod(command=command, annotations=annotations, volumes=volumes, **spec)
    pod["spec"]["containers"][0]["volumeMounts"] = WORK
    return pod


def run_as_job(team, pod):
    """The agent's output, once the Job has completed at its first attempt."""
    spec = pod["spec"] | {"restartPolicy": "Never", "terminationGracePeriodSeconds": 30}
    template = {"metadata": {"annotations": pod["metadata"]["annotations"]}, "spec": spec}
    job = {"backoffLimit": 0, "template": template}
    team.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": job})
    ended = team.wait_for(
        "job", "job", lambda it: condition(it, "Complete") or condition(it, "Failed"), timeout=180
    )
    assert condition(ended, "Complete")
    return team("logs", "job/job", "-c", "agent")


def test_the_filesystem_server_works_on_the_agents_volume_and_its_job_completes(team):
    team.apply(stdio_server("files", npm=mirror.FILESYSTEM, args=["/work"], placement="pod"))
    pod = on_a_volume("files", "python", "-c", EDITOR)
    pod["spec"]["containers"][0]["securityContext"]["runAsUser"] = 1234
    assert run_as_job(team, pod) == "from the server, made and changed\n"
    [ran] = team.items("pods")
    server = ran["status"]["initContainerStatuses"][0]
    assert (server["restartCount"], server["state"]["terminated"]["exitCode"]) == (0, 0)


def test_the_agent_has_no_way_to_the_server_but_the_sidecar_and_other_pods_lack_it(team):
    env = {"API_TOKEN": from_secret("time", "token")}
    team.apply(
        secret("time", {"token": TOKEN}),
        stdio_server("time", pypi=mirror.TIME, env=env, placement="pod"),
        agent_pod(annotations={"pillion.dev/run": "time"}),
        agent_pod("other"),
    )
    team.wait_ready("agent", "other")
    seen = use_tools(team, "agent", ("time__get_current_time", {"timezone": "Asia/Tokyo"}))
    assert "Asia/Tokyo" in seen["results"][0]["text"]

    def files(where):
        folders = "$(ls -d /* | grep -vxE '/(dev|proc|sys|usr|opt)')"
        search = (
            f"grep -rlsFf - /proc/[0-9]*/environ {folders}; find {folders} -type s -o -name token"
        )
        return team.exec("agent", "sh", "-c", f"{search}; true", container=where, input=TOKEN)

    api_token, socket, settings = "serviceaccount/token", "mcp.sock", "pod.json"
    found = {
        where: [it for it in (api_token, socket, settings) if it in files(where)]
        for where in ("agent", "pillion-run-time")
    }
    assert found == {"agent": [api_token], "pillion-run-time": [socket, settings]}

    status = "import httpx2; print(httpx2.get('http://127.0.0.1:7411/status').text)"
    shown = wait_until(
        lambda: (it := team.python("other", status))["config"]["revision"] and it, "its config"
    )
    assert "time" not in json.dumps(shown["servers"])


@pytest.mark.long
def test_the_git_server_starts_after_the_init_container_that_makes_its_repository(team):
    arguments = ["--repository", "/work/repo"]
    team.apply(stdio_server("git", pypi=mirror.GIT, args=arguments, placement="pod"))
    prepare = container("prepare", "sh", "-c", "git init -q /work/repo && touch /work/repo/new")
    prepare |= {"image": RUNNER_IMAGE, "volumeMounts": WORK}
    output = run_as_job(team, on_a_volume("git", "python", "-c", STATUS, initContainers=[prepare]))
    assert "Untracked files" in output


@pytest.mark.long
@pytest.mark.timeout(400, func_only=True)
def test_a_rotated_secret_reaches_a_running_pod_with_no_restart_of_its_container(team):
    env = {"API_TOKEN": from_secret("everything", "token")}
    team.apply(
        secret("everything", {"token": TOKEN}),
        stdio_server("everything", npm=mirror.EVERYTHING, env=env, placement="pod"),
        agent_pod(annotations={"pillion.dev/run": "everything"}),
    )
    team.wait_ready("agent")

    def holds(token):
        """Only the token that a server was given is taken out of its answers."""
        calls = ("everything__echo", {"message": token}), ("everything__get-env", {})
        echo, variables = (each["text"] for each in use_tools(team, "agent", *calls)["results"])
        return echo == "Echo: [redacted]" and '"API_TOKEN": "[redacted]"' in variables

    assert holds(TOKEN)
    assert not holds("rotated-token")
    team.apply(secret("everything", {"token": "rotated-token"}))
    wait_until(lambda: holds("rotated-token"), "the new token", timeout=240, interval=5)
    statuses = team.get("pod", "agent")["status"]["initContainerStatuses"]
    assert [status["restartCount"] for status in statuses] == [0, 0]


@pytest.mark.long
def test_a_missing_package_holds_the_pod_back_and_shows_in_its_status(team):
    team.apply(
        stdio_server("absent", npm="absent-server", placement="pod"),
        agent_pod(annotations={"pillion.dev/run": "absent"}),
    )
    found = team.wait_for("pod", "agent", lambda it: "Cannot install absent-server" in str(it))
    assert found["status"]["phase"] == "Pending"
