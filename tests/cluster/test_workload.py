"""The workload mode with the kubelet's own tokens, and with no broker."""

import json
from pathlib import Path

from pillion_core import workload
from tests.support.kube import manifests
from tests.support.kube.agent import use_tools
from tests.support.kube.kubectl import condition

STATUS = "import httpx2; print(httpx2.get('http://127.0.0.1:7411/status').text)"


def direct(name, **settings):
    oauth = {"mode": "workload", "workload": {"flow": "direct", **settings}}
    return manifests.mcp_server(name, service="notes", pillion={"oauth": oauth})


def test_the_server_learns_the_service_account_from_a_token_that_is_good_nowhere_else(namespace):
    here = namespace.namespace
    audience = f"http://notes.{here}.svc:8000/mcp"
    server, service = manifests.sample_server("notes", env={"AUDIENCE": audience})
    source = Path(__file__).with_name("reviewing_server.py").read_text()
    server["spec"]["containers"][0]["command"] = ["python", "-c", source]
    reviewer = "--clusterrole=system:auth-delegator", f"--serviceaccount={here}:default"
    namespace("create", "clusterrolebinding", here, *reviewer)
    namespace("create", "serviceaccount", "writer")
    # Only the controller can know that this cluster's API server accepts "this-cluster".
    asked = {workload.ANNOTATION: f"{audience},this-cluster", "pillion.dev/wait-for": "notes"}
    options = {"serviceAccountName": "writer", "automountServiceAccountToken": False}
    namespace.apply(
        server,
        service,
        direct("greedy", audience="this-cluster"),
        direct("unasked", audience="another"),
        # Last, so that a config which lets the pod start has all three.
        direct("notes"),
    )
    namespace.apply(manifests.agent_pod(annotations=asked, **options))
    namespace.wait_ready("agent")

    seen = use_tools(namespace, "agent", ("notes__whoami", {}))
    assert seen["tools"] == ["notes__whoami"]
    to_server, to_api, to_broker = json.loads(seen["results"][0]["text"])
    assert (to_server, to_api, to_broker) == (f"system:serviceaccount:{here}:writer", None, None)
    servers = namespace.python("agent", STATUS)["servers"]
    reasons = {each["name"]: each.get("reason") for each in servers}
    assert "is the Kubernetes API server's" in reasons["greedy"]
    assert f"add another to the pod's annotation {workload.ANNOTATION}" in reasons["unasked"]
    assert namespace.run("exec", "agent", "-c", "agent", "--", "ls", "/var/run/secrets").returncode
    namespace.wait_for(
        "mcpserver", "notes", lambda it: condition(it, "Available").get("status") == "True"
    )
