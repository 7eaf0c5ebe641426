"""Services that really refuse a connection, each for another reason."""

import pytest

from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import SAMPLE_PORT, mcp_server, sample_server

pytestmark = pytest.mark.long

CAUSES = {
    "empty": "has no ready endpoints",
    "astray": "The port is probably wrong",
    "local": "probably listens only on a loopback address",
}


def test_the_status_tells_the_causes_of_a_refusal_apart(namespace):
    pod, local = sample_server("local", "--host=127.0.0.1")
    server = pod["spec"]["containers"][0]
    check = f"import socket; socket.create_connection(('127.0.0.1', {SAMPLE_PORT}))"
    probe = {"exec": {"command": ["python", "-c", check]}, "periodSeconds": 2, "timeoutSeconds": 9}
    server |= {"ports": [{"containerPort": SAMPLE_PORT}], "readinessProbe": probe}
    (_, empty), (_, astray) = sample_server("empty"), sample_server("astray")
    astray["spec"]["selector"] = local["spec"]["selector"]
    astray["spec"]["ports"][0]["targetPort"] = 9000
    namespace.apply(pod, local, empty, astray)
    namespace.wait_ready("local")
    namespace.apply(*(mcp_server(name, pollInterval="4s") for name in CAUSES))
    for name, cause in CAUSES.items():

        def names_it(found, cause=cause):
            message = condition(found, "Available").get("message", "")
            return "connection refused. " in message and cause in message

        namespace.wait_for("mcpserver", name, names_it)
