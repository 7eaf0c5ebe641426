"""The broker in its pods, with each provider's certificate and a notification from a Secret."""

import contextlib
import json
import ssl
import time

import pytest

from tests.cli.invoking import data, problems
from tests.cluster.approval.team import Team, deletion, replicas
from tests.support.kube import manifests
from tests.support.kube.cert_manager import CertManager
from tests.support.kube.certificates import Authority
from tests.support.kube.helm import SYSTEM
from tests.support.kube.kubectl import condition
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

BROKER = "--selector=app.kubernetes.io/component=broker"
RECEIVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer

class Printer(BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode(), flush=True)
        self.send_response_only(200)
        self.end_headers()

HTTPServer(("", 8000), Printer).serve_forever()
"""


@pytest.fixture(params=["cert-manager", "self-signed", "existing"])
def renew(request, chart):
    """Enables the broker with that provider. Renews its certificate, and returns the new one."""
    system, authority = chart.kubectl, Authority()
    broker = {"enabled": True, "notify": {"secretName": "chat"}}
    values = {"broker": broker, "tls": {"provider": request.param}}

    def with_cert_manager():
        return issuer.fill_secret(SYSTEM, "pillion-broker").certificate

    def with_helm():
        system("delete", "secret", "pillion-broker-tls")
        chart.upgrade(values)
        return system.secret("pillion-broker-tls")["tls.crt"]

    def by_hand(component="broker"):
        pair = authority.issue(f"CN={component}", [f"pillion-{component}.{SYSTEM}.svc"])
        system.apply(manifests.tls_secret(f"my-{component}", pair))
        return pair.certificate

    try:
        if request.param == "cert-manager":
            issuer = CertManager(system)
            done = chart.try_upgrade(values)
            assert done.returncode == 0, done.stderr
            issuer.issue()
            with_cert_manager()
        elif request.param == "existing":
            by_hand("webhook")
            by_hand()
            names = {"secretName": "my-webhook", "brokerSecretName": "my-broker"}
            values["tls"]["existing"] = names | {"caBundle": authority.certificate}
        chart.upgrade(values)
        replicas(system, "webhook")
        replicas(system, "controller")
        yield {"cert-manager": with_cert_manager, "existing": by_hand}.get(request.param, with_helm)
    finally:
        system("delete", "secret", "chat", "--ignore-not-found")
        chart.upgrade({}, "--force-conflicts")
        replicas(system, "webhook")


def test_a_waiting_call_is_told_of_and_outlasts_a_new_certificate_and_a_rollout(
    cluster, chart, namespace, renew
):
    system, here = chart.kubectl, namespace.namespace
    receiver, service = manifests.sample_server("chat")
    receiver["spec"]["containers"][0]["command"] = ["python", "-c", RECEIVER]
    namespace.apply(receiver, service)
    # The Secret comes after the brokers, and arrives in their pods with the new certificate.
    system.apply(manifests.secret("chat", {"url": f"http://chat.{here}.svc:8000/hook\n"}))
    pods, certificate = replicas(system, "broker"), renew()

    def is_served_by_both():
        # Any change to a pod makes the kubelet refresh its files, which otherwise takes a minute.
        system("annotate", "pods", BROKER, "--overwrite", f"test/nudge={time.time()}")
        served = (ssl.get_server_certificate((pod["status"]["podIP"], 8443)) for pod in pods)
        return set(served) == {certificate}

    wait_until(is_served_by_both, "the new certificate", interval=0.5)
    with contextlib.closing(Team(cluster, namespace, ["agent"])) as team:
        namespace.wait_ready("chat")
        calling = team.start_calls(deletion("users"))
        [name] = team.pending(1)
        told = json.loads(wait_until(lambda: namespace("logs", "chat"), "the notification"))
        assert told["metadata"]["event_payload"]["name"] == name
        # The controller's first probe may have come before the server's pod was ready.
        namespace.wait_for(
            "mcpserver", "db", lambda it: condition(it, "Available").get("status") == "True"
        )
        checks = data("check", "-n", here)["checks"]
        assert "sidecars trust the broker" in str(checks) and "pillion-broker has 2" in str(checks)

        system("rollout", "restart", "deployment/pillion-broker")
        system("rollout", "status", "deployment/pillion-broker", "--timeout=110s")
        team.approve(name)
        assert not calling.result()[0]["isError"]
        assert team.received() == [("delete_rows", {"table": "users"})]
        assert len(namespace("logs", "chat").splitlines()) == 1

        system("delete", "validatingadmissionpolicybinding", "pillion-approvals")
        assert "can bear anyone's name" in problems("-n", here)["broker"]
