"""What the API server makes of the containers' sizes: its LimitRange check, and the QoS class."""

import json

import pytest

from pillion_controller.render import run_objects
from pillion_core.runner import Launch
from pillion_kube.resources.kinds import DEPLOYMENT
from pillion_kube.resources.mcpserver import MCPServer
from pillion_webhook.inject import settings
from tests.support.kube.helm import template
from tests.support.kube.manifests import stdio_server
from tests.support.kube.namespaces import namespaces
from tests.support.waiting import wait_until
from tests.webhook.build import container, decide, inject, pod

SIZE = {"cpu": "200m", "memory": "256Mi"}
GUARANTEED = container(resources={"limits": SIZE})
BURSTABLE = container(resources={"limits": SIZE, "requests": {"cpu": "100m"}})


@pytest.fixture(scope="module")
def rendered():
    return template({"broker": {"enabled": True}})


@pytest.fixture(scope="module")
def chosen(rendered):
    """The webhook's settings under the chart's defaults."""
    [config] = (item for item in rendered if item["kind"] == "ConfigMap")
    return settings.read(json.loads(config["data"]["settings.json"]))


@pytest.fixture(scope="module")
def admit(cluster, kubectl):
    """Gives a pod's QoS class, or else its refusal, under a LimitRange with the stated ratios."""
    with namespaces(kubectl) as new, cluster.client() as client:
        home = f"/api/v1/namespaces/{new(None).namespace}"
        limits = [{"type": "Container", "maxLimitRequestRatio": {"cpu": 10, "memory": 4}}]
        body = {"metadata": {"name": "ratios"}, "spec": {"limits": limits}}
        client.post(f"{home}/limitranges", json=body).raise_for_status()

        def attempt(spec):
            body = {"metadata": {"name": "a"}, "spec": spec | {"serviceAccountName": "default"}}
            answer = client.post(f"{home}/pods?dryRun=All", json=body).json()
            return answer.get("message") or answer["status"]["qosClass"]

        wide = container(resources={"limits": SIZE, "requests": {"cpu": "19m"}})
        wait_until(lambda: "ratio" in attempt({"containers": [wide]}), "the LimitRange to apply")
        yield attempt


def test_the_charts_own_pods_fit_the_ratios(admit, rendered):
    specs = [item["spec"]["template"]["spec"] for item in rendered if item["kind"] == "Deployment"]
    specs += [item["spec"] for item in rendered if item["kind"] == "Pod"]
    assert list(map(admit, specs)) == ["Burstable"] * 4


@pytest.mark.parametrize(("agent", "qos"), [(BURSTABLE, "Burstable"), (GUARANTEED, "Guaranteed")])
@pytest.mark.parametrize(
    "ask",
    [
        {},
        {"run": "notes"},
        {"run": "notes", "run-memory": "5G", "proxy-cpu-limit": "3", "proxy-memory-limit": "1Gi"},
    ],
)
def test_an_injected_pod_fits_the_ratios_and_keeps_its_class(admit, chosen, agent, qos, ask):
    raw = pod(agent, ask=ask)
    assert admit(raw["spec"]) == admit(inject(raw, chosen)["spec"]) == qos
    assert decide(raw, chosen).warnings == []


def test_a_pod_that_is_warned_does_lose_its_class(admit, chosen):
    raw = pod(GUARANTEED, ask={"proxy-memory-request": "128Mi"})
    assert "Guaranteed" in decide(raw, chosen).warnings[0]
    assert admit(inject(raw, chosen)["spec"]) == "Burstable"


@pytest.mark.parametrize(
    ("run", "qos"),
    [
        ({"npm": "notes"}, "Burstable"),
        ({"image": "notes"}, "Burstable"),
        ({"image": "notes", "resources": {"limits": SIZE}}, "Guaranteed"),
    ],
)
def test_a_stdio_servers_pod_fits_the_ratios_and_keeps_its_class(admit, chosen, run, qos):
    server = MCPServer.parse(stdio_server("notes", **run))
    made = run_objects.as_service(
        server, server.spec.pillion.run, Launch(), b"", "key", chosen.runner
    )
    assert admit(made[DEPLOYMENT]["spec"]["template"]["spec"]) == qos
