"""stdio servers as services: published packages from a mirror, and images that have no Python."""

import json
import re
from pathlib import Path

import pytest

from tests.apiserver.controller import tool_names, wait_for_reason
from tests.controller.objects import core
from tests.support import mirror
from tests.support.kube.agent import use_tools
from tests.support.kube.images import build_image, placed, with_libraries
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import (
    MAY_RUN,
    RESTRICTED,
    agent_pod,
    secret,
    stdio_server,
)
from tests.support.processes import pillion, require_tool
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("packages")

TOKEN = "token-3be1f0a4-for-everything"


def wait_available(team, name):
    def is_available(found):
        seen = condition(found, "Available")
        is_current = seen.get("observedGeneration") == found["metadata"]["generation"]
        return is_current and seen["status"] == "True"

    return team.wait_for("mcpserver", name, is_available, timeout=180)


def failure(team, name, reason):
    found = condition(wait_for_reason(team, "mcpserver", name, reason), "Available")
    assert found["status"] == "False"
    return found["message"]


def result(team, tool, **arguments):
    """The call's text, once the pod has the tool and its server answers."""

    def attempt():
        if tool in use_tools(team, "agent")["tools"]:
            [answer] = use_tools(team, "agent", (tool, arguments))["results"]
            return not answer["isError"] and answer["text"]
        return None

    return wait_until(attempt, tool, timeout=120, interval=1)


def memory_image():
    """Node and the memory server: no shell, no Python, and an entrypoint that only it knows."""
    node, modules = (
        Path(require_tool("node")).resolve(),
        mirror.NPM_FOLDER.resolve() / "node_modules",
    )
    program = modules / "@modelcontextprotocol/server-memory/dist/index.js"
    return build_image(
        "memory", [*with_libraries(node), modules], [placed(node)], [placed(program)]
    )


@pytest.fixture(scope="module")
def team(new_module_namespace, packages, tmp_path_factory):
    """A namespace into which an mcp.json was imported, with an agent's pod."""
    team = new_module_namespace(labels=MAY_RUN | RESTRICTED)
    team.apply(agent_pod())
    image = memory_image()
    servers = {
        "everything": {
            "command": "npx",
            "args": ["-y", mirror.EVERYTHING],
            "env": {"API_TOKEN": TOKEN},
        },
        "time": {"command": "uvx", "args": [mirror.TIME]},
        "memory": {
            "command": "docker",
            "args": ["run", "-i", "--rm", "-e", "MEMORY_FILE_PATH=/tmp/memory.jsonl", image],
        },
    }
    file = tmp_path_factory.mktemp("client") / "mcp.json"
    file.write_text(json.dumps({"mcpServers": servers}))
    imported = pillion("import", file)
    assert imported.returncode == 0, imported.stderr
    team.apply(imported.stdout)
    for name in servers:
        wait_available(team, name)
    team.wait_ready("agent")
    return team


def test_an_imported_mcp_json_gives_a_running_pod_those_tools(team):
    assert result(team, "everything__echo", message="hello") == "Echo: hello"
    assert "Asia/Tokyo" in result(team, "time__get_current_time", timezone="Asia/Tokyo")
    entity = {"name": "Pillion", "entityType": "project", "observations": []}
    assert "Pillion" in result(team, "memory__create_entities", entities=[entity])
    assert {"everything-echo", "time-get-current-time", "memory-read-graph"} <= {*tool_names(team)}


def test_the_agent_can_neither_read_a_key_nor_call_a_server_directly(team):
    key = team.secret("pillion-run-everything")["key"]
    search = "grep -rlsFf - /proc/[0-9]*/environ $(ls -d /* | grep -vxE '/(dev|proc|sys)'); true"
    assert team.exec("agent", "sh", "-c", search, input=f"{key}\n{TOKEN}") == ""
    assert "config.json" in team.exec(
        "agent", "sh", "-c", search, container="pillion-proxy", input=key
    )
    call = "import httpx2, sys; print(httpx2.post(sys.argv[1], json={}).status_code)"
    for name in ("everything", "time", "memory"):
        address = team.get("mcpserver", name)["status"]["resolvedAddress"]
        assert team.python("agent", call, address) == 401


def test_a_server_has_its_own_credential_and_neither_its_key_nor_an_api_token(team):
    seen = json.loads(result(team, "everything__get-env"))
    # The bridge's key would come back redacted too, if the server had it.
    assert [name for name, value in seen.items() if "[redacted]" in value] == ["API_TOKEN"]
    for pod in team.items("pods", "-l", "pillion.dev/server"):
        assert not any("projected" in volume for volume in pod["spec"]["volumes"])
        assert "pillion-proxy" not in json.dumps(pod["spec"])


@pytest.mark.long
def test_a_missing_package_and_a_crash_show_in_the_conditions_with_the_fix(team):
    team.apply(
        stdio_server("absent", pypi="absent-server"),
        stdio_server(
            "crashing",
            pypi=mirror.TIME,
            args=["--local-timezone=$(ZONE)", "--colour"],
            env={"ZONE": "UTC"},
        ),
    )
    said = failure(team, "absent", "InstallFailed")
    assert "Check the package's name" in said and "absent-server was not found" in said
    said = failure(team, "crashing", "CrashLoop")
    assert "Check command, args and env" in said and "unrecognized arguments: --colour" in said
    team("delete", "mcpserver", "absent", "crashing")


@pytest.mark.long
def test_a_rotated_secret_rolls_the_server_and_deleting_it_removes_everything(team):
    [stored] = team.get("mcpserver", "everything")["spec"]["pillion"]["run"]["env"]
    reference = stored["valueFrom"]["secretKeyRef"]
    team.apply(secret(reference["name"], {reference["key"]: "rotated-token"}))

    def holds_the_new_token():
        return result(team, "everything__echo", message="rotated-token") == "Echo: [redacted]"

    wait_until(holds_the_new_token, "the new token", 150, 3)
    assert json.loads(result(team, "everything__get-env"))["API_TOKEN"] == "[redacted]"
    wait_available(team, "everything")

    team("delete", "mcpserver", "everything")
    left = ["get", "deployments,replicasets,pods,services,secrets,tools", "-oname"]
    wait_until(
        lambda: not re.search("run-everything|tool.*/everything", team(*left)),
        "everything to be gone",
        interval=0.5,
    )


@pytest.fixture
def fresh(new_namespace):
    return new_namespace(labels=MAY_RUN | RESTRICTED)


@pytest.mark.long
def test_an_image_runs_with_a_command_or_behind_a_static_entrypoint(fresh):
    node, init = Path(require_tool("node")).resolve(), require_tool("catatonit")
    modules = mirror.NPM_FOLDER.resolve() / "node_modules"
    program = placed(modules / "@modelcontextprotocol/server-filesystem/dist/index.js")
    files = [*with_libraries(node), init, modules]
    image = build_image("files", files, [init, "--", placed(node), program], ["/absent"])
    fresh.apply(
        secret("notes", {"note": "from a Secret"}),
        stdio_server("entrypoint", image=image, args=["$(FOLDER)"], env={"FOLDER": "/tmp"}),
        stdio_server(
            "command",
            image=image,
            command=[placed(node), program, "/notes"],
            volumes=[{"mountPath": "/notes", "secret": {"secretName": "notes"}}],
        ),
        agent_pod(),
    )
    fresh.wait_ready("agent")
    assert "/tmp" in result(fresh, "entrypoint__list_allowed_directories")
    assert result(fresh, "command__read_text_file", path="/notes/note") == "from a Secret"


@pytest.mark.long
def test_a_claim_keeps_the_memory_servers_graph_through_an_edit(fresh, tmp_path):
    tmp_path.chmod(0o777)
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = storage | {"capacity": {"storage": "1Mi"}, "hostPath": {"path": str(tmp_path)}}
    claim = storage | {"resources": {"requests": {"storage": "1Mi"}}, "volumeName": fresh.namespace}
    memory = {
        "npm": mirror.MEMORY,
        "volumes": [{"mountPath": "/data", "persistentVolumeClaim": {"claimName": "graph"}}],
    }
    env = {"MEMORY_FILE_PATH": "/data/graph.jsonl"}
    fresh.apply(
        core("PersistentVolume", fresh.namespace, spec=volume),
        core("PersistentVolumeClaim", "graph", spec=claim),
        stdio_server("memory", env=env, **memory),
        agent_pod(),
    )
    fresh.wait_ready("agent")
    entity = {"name": "Kept", "entityType": "note", "observations": []}
    result(fresh, "memory__create_entities", entities=[entity])
    [before] = fresh.items("pods", "-l", "pillion.dev/server")
    fresh.apply(stdio_server("memory", env=env | {"EDITED": "yes"}, **memory))
    wait_available(fresh, "memory")
    assert not fresh.get("pod", before["metadata"]["name"])
    assert "Kept" in result(fresh, "memory__read_graph")


@pytest.mark.long
def test_a_bad_edit_is_reported_while_the_earlier_pod_serves_and_a_good_one_mends_it(fresh):
    fresh.apply(stdio_server("time", pypi=mirror.TIME), agent_pod())
    wait_available(fresh, "time")
    fresh.wait_ready("agent")
    fresh.apply(stdio_server("time", pypi="mcp-server-time==0.0.0"))
    assert "before the last change is still serving" in failure(fresh, "time", "InstallFailed")
    assert "UTC" in result(fresh, "time__get_current_time", timezone="UTC")
    fresh.apply(stdio_server("time", pypi=mirror.TIME, args=["--local-timezone=UTC"]))
    wait_available(fresh, "time")


@pytest.mark.long
def test_what_keeps_a_pod_from_running_shows_in_the_conditions(fresh):
    catatonit = require_tool("catatonit")
    fresh.apply(
        stdio_server("unpulled", image="localhost/absent:1"),
        stdio_server("huge", npm=mirror.MEMORY, resources={"requests": {"memory": "1Pi"}}),
        stdio_server("small", npm=mirror.MEMORY, resources={"limits": {"memory": "12Mi"}}),
        stdio_server("brief", image=build_image("brief", [catatonit], [catatonit, "--version"])),
    )
    assert "Cannot pull localhost/absent:1" in failure(fresh, "unpulled", "ImagePullFailed")
    assert "Insufficient memory" in failure(fresh, "huge", "Unschedulable")
    assert "limits.memory" in failure(fresh, "small", "OutOfMemory")
    assert "entrypoint" in failure(fresh, "brief", "CrashLoop")
