"""Causes that only the API server knows. tests/cluster has Services that really refuse."""

import asyncio

import pytest

from pillion_cli.cluster.installation import SELECTOR
from pillion_controller.machinery import leader
from pillion_controller.probing import models, probes, services
from pillion_controller.probing.finding import Finding
from pillion_controller.probing.hooks import Context
from pillion_core import config
from pillion_core.server_errors import ConnectionRefused
from pillion_kube.client import kubeconfig
from pillion_kube.client.api import Kube
from pillion_kube.resources.mcpserver import MCPServer
from tests.cli.invoking import data, invoke
from tests.support.kube.helm import SYSTEM
from tests.support.kube.manifests import mcp_server, sample_server
from tests.support.waiting import eventually


class NoOAuth:
    async def assess(self, server, target, error):
        return Finding()


async def refuse(*arguments):
    raise ConnectionRefused("connection refused", "several causes are possible")


async def test_a_refusal_is_explained_with_the_controllers_own_rights(
    namespace, controller_kubeconfig, monkeypatch
):
    # No connection is tried, since nothing here serves the Services' names.
    monkeypatch.setattr(probes, "probe", refuse)
    monkeypatch.setattr(models, "_ask", refuse)
    monkeypatch.setattr(services, "KEEP_SECONDS", 0)
    home, (pod, service) = namespace.namespace, sample_server("docs")
    url = f"http://docs.{home}.svc:8000/mcp"
    body = mcp_server("docs")
    server = MCPServer.parse(body | {"metadata": {"name": "docs", "namespace": home}})
    kube = Kube(kubeconfig.load(str(controller_kubeconfig), None), "test")
    context = Context(kube, None, None)
    running = probes.Probes(context, NoOAuth(), lambda key: None)

    async def message(stamp, **entry):
        target = config.ServerConfig("docs", url=url, **entry)
        outcome = await eventually(lambda: running.latest(server, target, stamp))
        assert outcome.finding.failure.reason == "ClientCreationFailed"
        return outcome.finding.failure.message.partition("connection refused. ")[2]

    try:
        assert await message(1) == 'Service "docs" does not exist'
        pod["spec"]["containers"][0] |= {"ports": [{"containerPort": 8000}], "readinessProbe": None}
        namespace.apply(pod, service)
        assert await message(2, secret_url=True) == (
            "Its Service has no ready endpoints: none of its pods is ready"
        )
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        namespace.patch("pod", "docs", ready, "--subresource=status")
        assert "listens only on a loopback address" in await message(3)

        model = config.Model("local", url=url.replace("8000", "80"))
        explain = services.Services(context).explain
        claim = await models.probe(model, context.guard, lambda it: explain(home, model, it))
        assert "The port is wrong" in claim.message
    finally:
        running.stop(server.key)
        await kube.close()


@pytest.fixture
def installed(kubectl):
    """The registration by which commands find the controller's namespace. It has no rules."""
    webhook = {
        "name": "guard.pillion.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": SYSTEM, "name": "pillion-webhook"}},
    }
    kubectl.create(
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "pillion", "labels": dict([SELECTOR.split("=")])},
            "webhooks": [webhook],
        }
    )
    yield
    kubectl("delete", "mutatingwebhookconfiguration", "pillion")


@pytest.mark.usefixtures("installed")
async def test_status_says_when_the_controller_is_down(kubectl, controller_kubeconfig):
    kubectl.within(SYSTEM)("delete", "lease", leader.NAME, "--ignore-not-found")
    kube, leads = Kube(kubeconfig.load(str(controller_kubeconfig), None), "test"), asyncio.Event()

    async def lead():
        leads.set()

    async with asyncio.TaskGroup() as tasks:
        election = tasks.create_task(leader.Election(kube, SYSTEM, "only").run(lead))
        await leads.wait()
        assert data("status")["controller"] == {"state": "running", "message": "", "since": None}
        election.cancel()
    await kube.close()
    first = invoke("status").stdout.splitlines()[0]
    assert first.startswith("The controller is down, since 20")
    assert "stale" in first
    limited = invoke("status", "--kubeconfig", controller_kubeconfig).stdout
    assert "Cannot tell whether the controller is running: you may not read" in limited
