"""The queue-agent example answers a queued task by calling a tool through its sidecar."""

import yaml

from pillion_core import __version__
from pillion_core.conventions import SIDECAR_NAME
from tests.agent.model import ScriptedModel
from tests.agent.redis_server import RedisServer
from tests.support.kube.manifests import secret
from tests.support.kube.node import RUNTIME_IMAGE
from tests.support.processes import ROOT


def example(name):
    text = (ROOT / "examples/queue-agent" / name).read_text()
    text = text.replace(f"localhost/pillion-runtime:{__version__}", RUNTIME_IMAGE)
    return list(yaml.safe_load_all(text))


def on_the_node(service, address, port):
    """The Service, pointed at a process on the node."""
    name, (declared,) = service["metadata"]["name"], service["spec"]["ports"]
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": [{"name": declared["name"], "port": port}],
        "endpoints": [{"addresses": [address]}],
    }
    return {**service, "spec": {"ports": [declared]}}, endpoints


def test_the_example_answers_a_queued_task(cluster, new_namespace, tmp_path):
    (namespace,) = example("namespace.yaml")
    team = new_namespace(None, name=namespace["metadata"]["name"])
    team.apply(namespace)
    # No registry is in reach, so the Redis image cannot run here.
    stateful_set, service = example("redis.yaml")
    team.create(stateful_set, "--dry-run=server")

    with RedisServer(tmp_path, cluster.address) as store, ScriptedModel(cluster.address) as model:
        team.apply(
            *on_the_node(service, cluster.address, store.port),
            secret("model", model.variables("anthropic")),
            *example("tools.yaml"),
            *example("worker.yaml"),
        )
        team("rollout", "status", "deployment/researcher", "--timeout=150s")
        answer = team.exec(
            "deployment/researcher", "pillion", "agent", "submit", "--timeout=60", "sidecars"
        )

        # The server demands a key that only the sidecar has.
        assert answer == "docs results for sidecars\n"
        assert len(store.entries("research-results")) == 1
        assert model.requests[0].system.startswith("Answer from the documentation")

    injected = [
        pod["metadata"]["labels"]["app"]
        for pod in team.items("pods")
        if SIDECAR_NAME in [c["name"] for c in pod["spec"].get("initContainers", [])]
    ]
    assert injected == ["researcher"] * 2
    assert (
        stateful_set["spec"]["template"]["metadata"]["labels"]["pillion.dev/inject"] == "disabled"
    )
