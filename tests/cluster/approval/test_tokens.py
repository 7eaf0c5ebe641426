"""Only a pod's own sidecar can speak to the broker about that pod's requests."""

import base64
import json
import ssl

import httpx2

from pillion_core import broker_api, conventions
from tests.cluster.approval.team import deletion, phase, replicas

OWN_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
CLAIM = {"id": "0123456789abcdef"}
REQUEST = {"server": "db", "tool": "delete_rows", "arguments": "{}", "timeoutSeconds": 60}


def sidecar_token(team, pod):
    return team.kubectl.exec(pod, "cat", conventions.BROKER_TOKEN_FILE, container="pillion-proxy")


def relabelled(token, like):
    """The first token's signature under the second's claims."""
    return ".".join([*like.split(".")[:2], token.split(".")[2]])


def unsigned(token):
    header = base64.urlsafe_b64encode(json.dumps({"alg": "none"}).encode()).decode().rstrip("=")
    return f"{header}.{token.split('.')[1]}."


def test_a_forged_or_another_pods_token_can_neither_see_nor_use_nor_end_a_request(team, chart):
    calling = team.start_calls(deletion("users"))
    (name,) = team.pending(1)
    hidden = team.kubectl.run("exec", "agent", "-c", "agent", "--", "ls", "/var/run/secrets")
    assert hidden.stdout.split() == ["kubernetes.io"]

    own, others = sidecar_token(team, "agent"), sidecar_token(team, "other")
    unbound = team.kubectl("create", "token", "writer", f"--audience={broker_api.AUDIENCE}")
    false = [
        relabelled(others, like=own),
        unsigned(own),
        team.kubectl.exec("agent", "cat", OWN_TOKEN),
        unbound.strip(),
    ]
    ca = team.kubectl.secret(conventions.CONFIG_SECRET)[broker_api.CA_KEY]
    address = replicas(chart.kubectl, "broker")[0]["status"]["podIP"]
    trusting = ssl.create_default_context(cadata=ca)
    host = {"sni_hostname": f"pillion-broker.{chart.kubectl.namespace}.svc"}

    def ask(token, method, path, body=None):
        url = f"https://{address}:8443{broker_api.APPROVALS_PATH}{path}"
        with httpx2.Client(verify=trusting, trust_env=False) as client:
            headers = {"Authorization": f"Bearer {token}"}
            return client.request(method, url, json=body, headers=headers, extensions=host)

    steps = ("GET", f"/{name}"), ("POST", f"/{name}/claim", CLAIM), ("POST", f"/{name}/withdraw")
    for token in false:
        assert {ask(token, *step).status_code for step in (*steps, ("POST", "", REQUEST))} == {401}
    assert {ask(others, *step).status_code for step in steps} == {404}
    # Even the right token cannot use a request that nobody has approved.
    assert ask(own, *steps[0]).json()["phase"] == "Pending"
    assert ask(own, *steps[1]).status_code == 409
    assert team.received() == []

    # Nor does the approval of one pod's call send the same call of another pod.
    copying = team.start_calls(deletion("users"), pod="other")
    (copy,) = team.pending(2).keys() - {name}
    team.approve(name)
    assert not calling.result()[0]["isError"]
    assert ask(own, *steps[1]).status_code == 409
    assert phase(team.record(copy)) == "Pending"
    team.decide("deny", copy, "--reason=No.")
    assert copying.result()[0]["isError"]
    assert team.received() == [("delete_rows", {"table": "users"})]
