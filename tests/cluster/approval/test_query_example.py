"""The query example, applied all at once, ends in an answer from a container that has no key."""

import json
import os
import signal

import pytest
import yaml

from benchmarks.cluster import readings
from pillion_core import __version__
from pillion_core.conventions import SIDECAR_NAME
from tests.agent.model import ScriptedModel, call, steps
from tests.cli.invoking import invoke
from tests.support.kube.manifests import secret
from tests.support.kube.node import RUNTIME_IMAGE
from tests.support.processes import ROOT
from tests.support.waiting import wait_until

MODEL_KEY = "key-of-the-model-7d1f"
# Prints each place that has one of the texts, which come in reverse lest it find itself.
# The image was built before any key existed, so it reads only what is mounted or can be written.
SEARCH = """
import glob, os, sys
mounts = [line.split()[1] for line in open("/proc/mounts")]
roots = [it for it in mounts if it != "/" and not it.startswith(("/proc", "/sys", "/dev"))]
roots.append("/dev/shm")
files = [f"{d}/{name}" for root in roots for d, _, names in os.walk(root) for name in names]
files += roots + glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline")
for path in filter(os.path.isfile, files):
    try:
        data = open(path, "rb").read()
    except OSError:
        continue
    if any(text[::-1].encode() in data for text in sys.argv[1:]):
        print(path)
"""


def example(name, model_url=""):
    text = (ROOT / "examples/query" / name).read_text()
    text = text.replace(f"localhost/pillion-runtime:{__version__}", RUNTIME_IMAGE)
    return list(yaml.safe_load_all(text.replace("https://api.anthropic.com", model_url)))


@pytest.fixture(scope="module")
def model(cluster):
    with ScriptedModel(cluster.address) as scripted:
        both = ("docs__search", {"query": "sidecars"}), ("find-owner", {"topic": "sidecars"})
        scripted.script = steps(call(*both))
        yield scripted


@pytest.fixture(scope="module")
def home(broker, model, new_module_namespace):
    (namespace,) = example("namespace.yaml")
    kubectl = new_module_namespace(None, name=namespace["metadata"]["name"])
    kubectl.apply(namespace)
    names = ("agent.yaml", "executor.yaml", "query.yaml", "servers.yaml")
    objects = [each for name in names for each in example(name, model.url)]
    kubectl.apply(secret("model", {"api-key": MODEL_KEY}), *objects)
    return kubectl


def status_in(home, name, phase):
    def reached():
        status = json.loads(home("get", f"query/{name}", "-o", "json")).get("status", {})
        return status.get("phase") in (phase, "done", "error") and status

    status = wait_until(reached, f"query/{name} to be {phase}", timeout=200, interval=0.5)
    assert status["phase"] == phase, status
    return status


def pillion(home, *arguments):
    return invoke(*arguments, f"--kubeconfig={home.kubeconfig}", "-n", home.namespace)


def test_the_example_answers_its_query_and_the_executor_holds_no_key(home, model):
    status = status_in(home, "first", "done")
    answer = "docs results for sidecars | The platform team looks after sidecars."
    assert status["response"]["content"] == answer
    assert status["tokenUsage"]["totalTokens"] == 26
    first = model.requests[0]
    assert first.system.startswith("Answer in English.")
    assert first.prompt == "What do the docs say about sidecars?"
    assert first.headers["x-api-key"] == MODEL_KEY

    def places(container):
        search = "python", "-c", SEARCH, MODEL_KEY[::-1], "example-key"[::-1]
        return home("exec", "deployment/executor", "-c", container, "--", *search).split()

    assert places("agent") == []
    # The same search does find the keys where they are.
    assert "/etc/pillion/config.json" in places(SIDECAR_NAME)

    called = pillion(home, "query", "tool/find-owner", '{"topic": "webhooks"}')
    assert called.stdout == "The security team looks after webhooks.\n", called.output


@pytest.mark.long
def test_a_query_that_waits_for_approval_outlives_its_agents_container(home):
    def pending():
        records = home.items("toolapprovals")
        return [it for it in records if it.get("status", {}).get("phase") == "Pending"]

    status_in(home, "first", "done")
    (tool,) = (each for each in example("agent.yaml") if each["kind"] == "Tool")
    (query,) = example("query.yaml")
    tool["metadata"]["name"] = query["metadata"]["name"] = "gated"
    tool["spec"]["approval"] = {"required": True}
    query["spec"] |= {"target": {"type": "tool", "name": "gated"}, "input": '{"topic": "sidecars"}'}
    home.apply(tool, query)
    status_in(home, "gated", "input-required")
    (before,) = pending()

    (pod,) = home.items("pods", "--selector=app=executor")
    os.kill(readings.container_pid(readings.container_status(pod, "agent")), signal.SIGKILL)
    (after,) = wait_until(
        lambda: [it for it in pending() if it["metadata"]["uid"] != before["metadata"]["uid"]],
        "the next run to ask",
        timeout=120,
        interval=0.5,
    )
    assert pillion(home, "approvals", "approve", after["metadata"]["name"]).exit_code == 0
    status = status_in(home, "gated", "done")
    assert status["response"]["content"] == "The platform team looks after sidecars."
    assert status["pillion"]["attempts"] == 2
