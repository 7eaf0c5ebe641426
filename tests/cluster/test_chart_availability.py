"""Pods created without pause are all admitted with their sidecar, whatever the operator does."""

import contextlib
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.kube.cert_manager import CertManager
from tests.support.kube.certificates import Authority
from tests.support.kube.helm import SYSTEM
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import agent_pod, tls_secret
from tests.support.waiting import wait_until

WEBHOOK = "--selector=app.kubernetes.io/component=webhook"
ATTEMPTS = "ARK_MCP_TOOL_CALL_MAX_ATTEMPTS"
UPGRADE = {"runtime": {"env": {ATTEMPTS: 5}}}


class PodStream(contextlib.AbstractContextManager):
    """Creates pods back to back. Each is held from the node by a gate, and deleted at once."""

    def __init__(self, cluster, namespace):
        self.sidecars, self._ended = [], threading.Event()
        self._pool = ThreadPoolExecutor(1)
        self._run = self._pool.submit(self._create, cluster, namespace)

    def _create(self, cluster, namespace):
        pods = f"/api/v1/namespaces/{namespace}/pods"
        deadline = time.monotonic() + 240
        with cluster.client() as api:
            while not self._ended.is_set():
                assert time.monotonic() < deadline
                name = f"pod-{len(self.sidecars)}"
                reply = api.post(pods, json=agent_pod(name, schedulingGates=[{"name": "test"}]))
                assert reply.status_code == 201, reply.text
                [sidecar] = reply.json()["spec"]["initContainers"]
                assert sidecar["name"] == "pillion-proxy"
                self.sidecars.append(sidecar)
                api.delete(f"{pods}/{name}").raise_for_status()

    def next_sidecar(self):
        """The sidecar of a pod that is created from now on."""
        index = len(self.sidecars) + 1
        wait_until(lambda: len(self.sidecars) > index or self._run.done(), "another pod")
        if self._run.done():
            self._run.result()
        return self.sidecars[index]

    def __exit__(self, *_):
        self._ended.set()
        self._pool.shutdown()
        self._run.result()


def settled_replicas(system):
    """The two webhook pods, once both are ready and every older one has gone."""

    def settled():
        pods = system.items("pods", WEBHOOK)
        ready = all(condition(pod, "Ready").get("status") == "True" for pod in pods)
        return ready and len(pods) == 2 and pods

    return wait_until(settled, "two webhook replicas", timeout=120, interval=0.5)


def attempts(sidecar):
    return {variable["name"]: variable.get("value") for variable in sidecar.get("env", [])}.get(
        ATTEMPTS
    )


@pytest.fixture(params=["cert-manager", "self-signed", "existing"])
def provider(request, chart):
    """The values that choose a TLS provider, and a function that renews its certificate."""
    values = {"tls": {"provider": request.param}}

    def renew_with_helm():
        chart.kubectl("delete", "secret", "pillion-webhook-tls")
        chart.upgrade(UPGRADE)
        return chart.kubectl.secret("pillion-webhook-tls")["tls.crt"]

    def renew_by_hand():
        pair = authority.issue("CN=webhook", [f"pillion-webhook.{SYSTEM}.svc"])
        chart.kubectl.apply(tls_secret("my-webhook", pair))
        return pair.certificate

    authority, renew = Authority(), renew_with_helm
    try:
        if request.param == "cert-manager":
            renew = CertManager(chart.kubectl).issue
            done = chart.try_upgrade(values)
            assert done.returncode == 0, done.stderr
            renew()
        elif request.param == "existing":
            renew = renew_by_hand
            renew()
            own = {"secretName": "my-webhook", "caBundle": authority.certificate}
            values["tls"]["existing"] = own
            chart.upgrade(values)
        yield values, renew
    finally:
        chart.upgrade({}, "--force-conflicts")
        settled_replicas(chart.kubectl)


def rotate(system, renew):
    pods = settled_replicas(system)
    certificate = renew()

    def is_served_by_both():
        # Any change to a pod makes the kubelet refresh its files, which otherwise takes a minute.
        system("annotate", "pods", WEBHOOK, "--overwrite", f"test/nudge={time.time()}")
        served = (ssl.get_server_certificate((pod["status"]["podIP"], 8443)) for pod in pods)
        return set(served) == {certificate}

    wait_until(is_served_by_both, "the new certificate", interval=0.5)
    assert containers(settled_replicas(system)) == containers(pods)


def containers(pods):
    return [pod["status"]["containerStatuses"][0]["containerID"] for pod in pods]


def evict(cluster, system, stream):
    first, second = (pod["metadata"]["name"] for pod in settled_replicas(system))
    system.wait_for("pdb", "pillion-webhook", lambda it: it["status"]["disruptionsAllowed"])

    def eviction_status(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{system.namespace}/pods/{name}/eviction"
        with cluster.client() as api:
            return api.post(path, json=eviction).status_code

    # As in a drain. It also keeps the replacement away, so that one replica must do.
    system("cordon", "node")
    try:
        assert eviction_status(first) == 201
        assert eviction_status(second) == 429
        system("wait", "--for=delete", f"pod/{first}", "--timeout=60s")
        stream.next_sidecar()
    finally:
        system("uncordon", "node")


@pytest.mark.long
def test_no_pod_is_refused_during_an_upgrade_a_rotation_and_an_eviction(
    cluster, chart, namespace, provider
):
    system, (values, renew) = chart.kubectl, provider
    system("rollout", "status", "deployment/pillion-webhook", "--timeout=110s")
    before = settled_replicas(system)
    # Admission is down for a moment while the provider changes, which is not under test.
    dry_run = ("run", "first", "--image=none", "--dry-run=server")
    wait_until(lambda: namespace.run(*dry_run).returncode == 0, "admission")

    with PodStream(cluster, namespace.namespace) as stream:
        assert attempts(stream.next_sidecar()) is None
        chart.upgrade({**values, **UPGRADE})
        assert not set(containers(before)) & set(containers(settled_replicas(system)))
        assert attempts(stream.next_sidecar()) == "5"

        rotate(system, renew)
        stream.next_sidecar()

        evict(cluster, system, stream)
    print(len(stream.sidecars), "pods were admitted")
