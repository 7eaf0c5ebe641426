"""`pillion broker` as a process, pods that call it, and people who decide."""

import json
import ssl
from dataclasses import dataclass

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from pillion_core.broker_api import APPROVALS_PATH, AUDIENCE
from tests.support.kube import manifests
from tests.support.kube.certificates import Authority
from tests.support.kube.helm import RELEASE, SYSTEM
from tests.support.processes import PILLION, Process, free_port
from tests.support.waiting import wait_until

AUTHORITY = Authority("broker-ca")
TRUST = ssl.create_default_context(cadata=AUTHORITY.certificate)
CLAIM = "the-first-claim-of-it"
BROKER_USER = f"system:serviceaccount:{SYSTEM}:{RELEASE}-broker"


class Broker(Process):
    """Entering waits until it is ready."""

    def __init__(self, kubeconfig, folder, *flags, port=None):
        port, self._metrics_port = port or free_port(), free_port()
        self.url = f"https://127.0.0.1:{port}"
        self.metrics_url = f"http://127.0.0.1:{self._metrics_port}/metrics"
        self._files = folder / f"{port}.crt", folder / f"{port}.key"
        self.renew_certificate()
        ports = f"--port={port}", f"--metrics-port={self._metrics_port}"
        tls = f"--tls-cert={self._files[0]}", f"--tls-key={self._files[1]}"
        environment = {"KUBECONFIG": str(kubeconfig)}
        super().__init__(*PILLION, "broker", *ports, *tls, *flags, port=port, env=environment)

    def renew_certificate(self, authority=AUTHORITY):
        for file, pem in zip(self._files, authority.issue("CN=broker", ["127.0.0.1"]), strict=True):
            file.write_text(pem)

    def _is_up(self):
        return super()._is_up() and httpx2.get(f"{self.url}/readyz", verify=TRUST).is_success

    def metric(self, name, **labels):
        """The sum of the samples of `pillion_broker_NAME` that have these labels."""
        page = httpx2.get(self.metrics_url, verify=TRUST).text
        return sum(
            sample.value
            for family in text_string_to_metric_families(page)
            for sample in family.samples
            if sample.name == f"pillion_broker_{name}" and labels.items() <= sample.labels.items()
        )


@dataclass
class Caller:
    """Speaks to a broker as a sidecar does. Each method returns the ticket or the refusal."""

    broker: Broker
    token: str

    def at(self, broker):
        return Caller(broker, self.token)

    def send(self, method, path="", **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        url = self.broker.url + APPROVALS_PATH + path
        return httpx2.request(method, url, headers=headers, verify=TRUST, timeout=40, **options)

    def open(self, arguments='{"id": 7}', **fields):
        body = {"server": "files", "tool": "delete", "arguments": arguments, "timeoutSeconds": 300}
        return self.send("POST", json=body | fields).json()

    def wait(self, name, seconds=20):
        return self.send("GET", f"/{name}", params={"wait": seconds}).json()

    def claim(self, name, claim=CLAIM):
        return self.send("POST", f"/{name}/claim", json={"id": claim}).json()

    def withdraw(self, name):
        return self.send("POST", f"/{name}/withdraw").json()


class Team:
    """A namespace, in which the group `approvers` has the chart's role for deciding."""

    def __init__(self, kubectl, api, broker):
        self.kubectl, self.name, self.api, self._broker = kubectl, kubectl.namespace, api, broker
        self.core = f"/api/v1/namespaces/{self.name}"
        self.records = f"/apis/pillion.dev/v1alpha1/namespaces/{self.name}/toolapprovals"
        self.bind("pillion-approver", "Group", "approvers")

    def create(self, path, body):
        answer = self.api.post(path, json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def bind(self, role, kind, name):
        body = {
            "metadata": {"generateName": "binding-"},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": kind, "name": name}],
        }
        self.create(f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.name}/rolebindings", body)

    def offer(self, **selections):
        """Stands in for the controller, which publishes what pods can select."""
        data = {"selections.json": json.dumps(selections)}
        body = {"metadata": {"name": "pillion-selections"}, "data": data}
        self.create(f"{self.core}/configmaps", body)

    def pod(self, name="agent", *flags, has_sidecar=True, **spec):
        """A pod as the webhook leaves it. No node runs it, but its token is real."""
        sidecar = manifests.container("pillion-proxy", "pillion") | {"args": ["proxy", *flags]}
        body = manifests.agent_pod(name, initContainers=[sidecar] * has_sidecar, **spec)
        self.create(f"{self.core}/pods", body)
        return Caller(self._broker, self.token(name))

    def token(self, pod, audience=AUDIENCE):
        spec = {"audiences": [audience]} if audience else {}
        spec |= {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}} if pod else {}
        answer = self.create(f"{self.core}/serviceaccounts/default/token", {"spec": spec})
        return answer["status"]["token"]

    def record(self, name):
        answer = self.api.get(f"{self.records}/{name}")
        return answer.json() if answer.is_success else None

    def all_records(self):
        return self.api.get(self.records).json()["items"]

    def wait_for_phase(self, name, phase):
        def reached():
            record = self.record(name)
            return record.get("status", {}).get("phase") == phase and record

        return wait_until(reached, f"{name} to be {phase}")

    def patch(self, path, change, user="ada", group="approvers"):
        headers = {"Impersonate-User": user, "Impersonate-Group": group}
        headers["Content-Type"] = "application/merge-patch+json"
        return self.api.patch(f"{self.records}/{path}", json=change, headers=headers)

    def try_deciding(self, name, verdict="Approved", user="ada", group="approvers", **fields):
        decision = {"verdict": verdict, "by": user} | fields
        return self.patch(name, {"spec": {"decision": decision}}, user, group)

    def decide(self, name, verdict="Approved", **fields):
        answer = self.try_deciding(name, verdict, **fields)
        assert answer.is_success, answer.text
