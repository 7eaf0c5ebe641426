"""The query example, applied all at once, ends in an answer from a container that has no key."""

import json

import yaml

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


def test_the_example_answers_its_query_and_the_executor_holds_no_key(
    cluster, broker, new_namespace
):
    (namespace,) = example("namespace.yaml")
    team = new_namespace(None, name=namespace["metadata"]["name"])
    team.apply(namespace)
    with ScriptedModel(cluster.address) as model:
        both = ("docs__search", {"query": "sidecars"}), ("find-owner", {"topic": "sidecars"})
        model.script = steps(call(*both))
        names = ("agent.yaml", "executor.yaml", "query.yaml", "servers.yaml")
        objects = [each for name in names for each in example(name, model.url)]
        team.apply(secret("model", {"api-key": MODEL_KEY}), *objects)

        def ended():
            status = json.loads(team("get", "query/first", "-o", "json")).get("status", {})
            return status.get("phase") in ("done", "error") and status

        status = wait_until(ended, "the Query to end", timeout=200, interval=0.5)

    answer = "docs results for sidecars | The platform team looks after sidecars."
    assert (status["phase"], status["response"]["content"]) == ("done", answer)
    assert status["tokenUsage"]["totalTokens"] == 26
    first = model.requests[0]
    assert first.system.startswith("Answer in English.")
    assert first.prompt == "What do the docs say about sidecars?"
    assert first.headers["x-api-key"] == MODEL_KEY

    def places(container):
        search = "python", "-c", SEARCH, MODEL_KEY[::-1], "example-key"[::-1]
        return team("exec", "deployment/executor", "-c", container, "--", *search).split()

    assert places("agent") == []
    # The same search does find the keys where they are.
    assert "/etc/pillion/config.json" in places(SIDECAR_NAME)

    where = f"--kubeconfig={team.kubeconfig}", "-n", team.namespace
    called = invoke("query", "tool/find-owner", '{"topic": "webhooks"}', *where)
    assert called.stdout == "The security team looks after webhooks.\n", called.output
