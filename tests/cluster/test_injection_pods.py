"""Injected pods under the real kubelet. They start together, and each test looks at one."""

import json
import socket
import urllib.request

import pytest

from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import (
    RESTRICTED,
    agent_pod,
    container,
    mcp_server,
    pod,
    sample_server,
    secret,
)
from tests.support.waiting import wait_until

# Plain JSON calls with the standard library, which honours HTTP_PROXY and starts in no time.
LIST_TOOLS = """
import json, os, urllib.request
url = json.loads(os.environ["AGENT_MCP_SERVERS"])[0]["url"]
tools = json.load(urllib.request.urlopen(url + "/tools/list", b""))["tools"]
print(json.dumps(sorted(tool["name"] for tool in tools)))
"""
STATUS = """
import urllib.request
print(urllib.request.urlopen("http://127.0.0.1:7411/status").read().decode())
"""
# Takes the pod's own interface down, as a mesh does to traffic until its proxy runs.
CUT_NETWORK = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"eth0", 0))
"""
TOOLS = ["add_note", "search", "wait"]
WAIT = {"pillion.dev/wait-for": "docs"}
SIZE = {"resources": {"limits": {"cpu": "1", "memory": "128Mi"}, "requests": {"cpu": "10m"}}}
OPENSHIFT_USER = 1000680000


def job():
    init = container("prepare", "python", "-c", LIST_TOOLS) | SIZE
    main = container("agent", "true") | SIZE
    template = pod("", main, annotations=WAIT, initContainers=[init], restartPolicy="Never")
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "job"},
        "spec": {"backoffLimit": 0, "template": {k: template[k] for k in ("metadata", "spec")}},
    }


def as_root(manifest):
    del manifest["spec"]["containers"][0]["securityContext"]
    manifest["spec"]["securityContext"] = {"runAsUser": 0}
    return manifest


def with_env_from(name, *sources):
    manifest = agent_pod(name, env={"OTHER": "1"})
    manifest["spec"]["containers"][0]["envFrom"] = list(sources)
    return manifest


MODEL = {"secretRef": {"name": "model"}}
ABSENT = {"configMapRef": {"name": "absent", "optional": True}}


@pytest.fixture(scope="module")
def open_(new_module_namespace):
    """A namespace with no policy, the one MCP server, and the pods that need root."""
    kubectl = new_module_namespace()
    own = [{"name": "own", "url": f"http://docs.{kubectl.namespace}.svc:8000/mcp"}]
    env = {
        "X": "expanded",
        "TOOLS": "$(AGENT_MCP_URL)",
        "http_proxy": "http://127.0.0.1:9",
        "NO_PROXY": {"fieldRef": {"fieldPath": "metadata.name"}},
        "AGENT_MCP_SERVERS": json.dumps(own),
    }
    mesh = container("linkerd-proxy", "python", "-c", CUT_NETWORK)
    mesh["securityContext"] = {"runAsUser": 0, "capabilities": {"add": ["NET_ADMIN"]}}
    kubectl.apply(
        *sample_server("docs"),
        as_root(agent_pod("root", env=env, annotations={"pillion.dev/servers": "$(X)"})),
        agent_pod("meshed", initContainers=[mesh]),
        secret("model", {"API_KEY": "hunter2"}),
        secret("tools", {"MCP_SERVERS": json.dumps(own)}),
        with_env_from("ordinary", MODEL, ABSENT),
        with_env_from("listing", {"secretRef": {"name": "tools"}, "prefix": "AGENT_"}, MODEL),
        agent_pod("held", annotations={"pillion.dev/wait-for": "late"}),
    )
    return kubectl


@pytest.fixture(scope="module")
def strict(new_module_namespace, open_):
    """A `restricted` namespace under a quota."""
    kubectl = new_module_namespace(labels=RESTRICTED)
    hard = {
        "requests.cpu": "1",
        "requests.memory": "2Gi",
        "limits.cpu": "9",
        "limits.memory": "9Gi",
    }
    kubectl("create", "quota", "all", "--hard=" + ",".join(map("=".join, hard.items())))
    kubectl.wait_for("quota", "all", lambda quota: quota["status"].get("used"))
    ranged = pod(
        "ranged",
        container("agent", "sleep", "infinity") | SIZE,
        annotations=WAIT,
        securityContext={"runAsUser": OPENSHIFT_USER, "fsGroup": OPENSHIFT_USER},
        automountServiceAccountToken=False,
    )
    open_.wait_ready("docs")
    kubectl.apply(mcp_server("docs", url=f"http://docs.{open_.namespace}.svc:8000/mcp"))
    kubectl.wait_for("secret", "pillion-config")
    kubectl.apply(job(), ranged)
    kubectl.wait_ready("ranged")
    return kubectl


def in_sidecar(kubectl, name, *command):
    return kubectl.exec(name, *command, container="pillion-proxy").strip()


def test_a_job_uses_tools_in_an_init_container_and_completes(strict):
    done = strict.wait_for("job", "job", lambda found: found["status"].get("conditions"))
    assert not condition(done, "FailureTarget")
    strict.wait_for("job", "job", lambda found: condition(found, "Complete"))
    listed = json.loads(strict("logs", "job/job", "-c", "prepare"))
    assert listed == [f"docs__{tool}" for tool in TOOLS]


def test_a_restricted_pod_with_an_assigned_user_and_no_token_has_its_tools(strict):
    assert in_sidecar(strict, "ranged", "id", "-u") == str(OPENSHIFT_USER)
    assert "serviceaccount" not in in_sidecar(strict, "ranged", "cat", "/proc/mounts")
    assert "docs__search" in strict.python("ranged", LIST_TOOLS)


def test_the_quota_that_admitted_it_refuses_a_container_without_resources(strict):
    done = strict.run("create", "-f", "-", "--dry-run=server", input=json.dumps(agent_pod()))
    assert "must specify limits.cpu for: agent;" in done.stderr
    assert "pillion-proxy" not in done.stderr


def test_the_sidecar_of_a_root_pod_is_not_root(open_):
    open_.wait_ready("root")
    assert open_.exec("root", "id", "-u").strip() == "0"
    assert in_sidecar(open_, "root", "id", "-u") == "65532"


def test_a_variable_expands_and_an_annotation_stays_text(open_):
    open_.wait_ready("root")
    url, servers = open_.exec("root", "printenv", "TOOLS", "AGENT_MCP_SERVERS").splitlines()
    assert url == "http://127.0.0.1:7411/mcp"
    assert [entry["name"] for entry in json.loads(servers)] == ["own", "$(X)"]
    assert "--servers=$(X)" in in_sidecar(open_, "root", "cat", "/proc/1/cmdline").split("\0")


def test_an_adopted_server_is_reached_in_spite_of_an_http_proxy(open_):
    open_.wait_ready("root", "docs")
    exempt = open_.exec("root", "printenv", "NO_PROXY", "no_proxy").split()
    assert [set(hosts.split(",")) for hosts in exempt] == [{"root", "127.0.0.1", "localhost"}] * 2

    def listed():
        return open_.run("exec", "root", "-c", "agent", "--", "python", "-c", LIST_TOOLS).stdout

    wait_until(lambda: json.loads(listed() or "[]") == TOOLS, "the adopted server's tools")


def test_a_list_from_env_from_is_kept_and_is_all_that_the_sidecar_serves(open_):
    open_.wait_ready("listing")
    own = json.loads(open_.exec("listing", "printenv", "AGENT_MCP_SERVERS"))
    assert own == [{"name": "own", "url": f"http://docs.{open_.namespace}.svc:8000/mcp"}]
    status = open_.python("listing", STATUS)
    assert [server["name"] for server in status["servers"]] == ["own"]
    assert "hunter2" not in in_sidecar(open_, "listing", "printenv")


def test_a_pod_whose_env_from_has_no_list_gets_the_defaults_and_can_be_applied_again(open_):
    open_.wait_ready("ordinary")
    url, servers = open_.exec("ordinary", "printenv", "AGENT_MCP_URL", "AGENT_MCP_SERVERS").split(
        "\n", 1
    )
    assert url == "http://127.0.0.1:7411/mcp"
    assert json.loads(servers) == [{"name": "mcp", "url": "http://127.0.0.1:7411/sse"}]
    assert "AGENT_MCP_SERVERS" not in in_sidecar(open_, "ordinary", "printenv")
    again = json.dumps(with_env_from("ordinary", MODEL, ABSENT))
    for side in ("--server-side=false", "--server-side=true"):
        open_("apply", side, "-f", "-", input=again)


def test_the_sidecar_follows_a_mesh_and_starts_without_a_network(open_):
    open_.wait_ready("meshed")
    found = open_.get("pod", "meshed")
    mesh, sidecar = found["spec"]["initContainers"]
    assert (mesh["name"], sidecar["name"]) == ("linkerd-proxy", "pillion-proxy")
    assert "readinessProbe" not in sidecar
    with pytest.raises(OSError):
        socket.create_connection((found["status"]["podIP"], 7412), timeout=0.3)


def test_wait_for_holds_the_pod_until_the_server_is_there(open_):
    address = open_.wait_for("pod", "held", lambda p: p["status"].get("podIP"))["status"]["podIP"]

    def health():
        try:
            return urllib.request.urlopen(f"http://{address}:7412/healthz", timeout=5).status
        except OSError as error:
            return getattr(error, "code", None)

    assert wait_until(health, "the sidecar") == 503
    # This pod began with the others, which are running by now.
    open_.wait_ready("root", "meshed")
    assert "waiting" in open_.get("pod", "held")["status"]["containerStatuses"][0]["state"]
    open_.apply(mcp_server("late", service="docs"))
    open_.wait_ready("held")
    assert "late__search" in open_.python("held", LIST_TOOLS)


def test_kubectl_debug_copies_a_pod_with_its_one_sidecar(open_):
    debug = ["debug", "root", "--copy-to=copy", "--profile=baseline", "--set-image=agent=copy:1"]
    assert "--share-processes=false" in open_.run(*debug, "--share-processes").stderr
    open_(*debug, "--share-processes=false")
    original, copied = (open_.get("pod", name)["spec"] for name in ("root", "copy"))
    open_("delete", "pod", "copy", "--wait=false")
    assert copied["initContainers"][0]["args"] == original["initContainers"][0]["args"]
    assert len(copied["initContainers"]) == 1
    assert copied["containers"][0]["env"] == original["containers"][0]["env"]


def test_a_running_pods_sidecar_cannot_be_entered_or_swapped(open_):
    image = container("")["image"]
    debug = ["debug", "root", f"--image={image}", "--profile=baseline"]
    assert "targets the sidecar" in open_.run(*debug, "--target=pillion-proxy").stderr
    open_(*debug, "--target=agent", "--", "true")
    swap = open_.run("set", "image", "pod/root", "pillion-proxy=localhost/stranger:1")
    assert "is not Pillion's sidecar" in swap.stderr


def test_no_folder_that_the_sidecar_imports_from_can_be_mounted_over(open_):
    open_.wait_ready("root")
    folders = in_sidecar(
        open_, "root", "python", "-I", "-c", "import sys; print(*sys.path)"
    ).split()
    assert folders
    copied = open_.create(agent_pod("copy-2"), "--dry-run=server")
    copied["spec"]["volumes"].append({"name": "code", "emptyDir": {}})
    for folder in folders:
        copied["spec"]["initContainers"][0]["volumeMounts"] = [
            {"name": "code", "mountPath": folder}
        ]
        done = open_.run("create", "-f", "-", "--dry-run=server", input=json.dumps(copied))
        assert "mounts a volume over its program" in done.stderr, folder
