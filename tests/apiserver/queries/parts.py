"""A namespace that asks, and pods that speak to the broker as an executor's sidecar does."""

import base64
import secrets
from dataclasses import dataclass, replace

import httpx2
import msgspec

from pillion_core import config, query_api, query_seal
from pillion_core.conventions import AGENTS_ANNOTATION, API_VERSION, INJECTED_LABEL
from tests.apiserver.broker.parts import TRUST, Broker, Team
from tests.support.kube import manifests
from tests.support.kube.kubectl import condition
from tests.support.waiting import wait_until

MERGE = {"Content-Type": "application/merge-patch+json"}


def resource(kind, name, labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def model(name, url, labels=None):
    settings = {"baseUrl": {"value": url}, "apiKey": {"value": "the-providers-key"}}
    spec = {"provider": "openai", "model": {"value": "small"}, "config": {"openai": settings}}
    return resource("Model", name, labels, **spec)


def completed(query):
    return condition(query, "Completed")


class Askers(Team):
    """Creates and reads Queries with an administrator's rights."""

    def __init__(self, kubectl, api, broker):
        super().__init__(kubectl, api, broker)
        self.queries = f"/apis/{API_VERSION}/namespaces/{self.name}/queries"

    def ask(self, target="agent/writer", input="Hello?", **spec):
        """Returns the new Query's name."""
        if target:
            spec["target"] = dict(zip(("type", "name"), target.split("/"), strict=True))
        body = resource("Query", f"q-{secrets.token_hex(4)}", input=input, **spec)
        return self.create(self.queries, body)["metadata"]["name"]

    def query(self, name):
        answer = self.api.get(f"{self.queries}/{name}")
        return answer.json() if answer.is_success else None

    def edit(self, name, **spec):
        answer = self.api.patch(f"{self.queries}/{name}", json={"spec": spec}, headers=MERGE)
        assert answer.is_success, answer.text

    def reaches(self, name, phase, reason=None):
        def reached():
            query = self.query(name)
            is_there = query.get("status", {}).get("phase") == phase
            return is_there and reason in (None, completed(query)["reason"]) and query

        try:
            return wait_until(reached, f"{name} to be {phase} {reason or ''}")
        except AssertionError as error:
            raise AssertionError(f"{error}: {self.query(name).get('status')}") from None

    def files(self):
        """The config Secret's, as a kubelet would mount them."""
        data = self.api.get(f"{self.core}/secrets/pillion-config").json().get("data") or {}
        return {name: base64.b64decode(value) for name, value in data.items()}

    def executor(self, name, agents="*"):
        """A pod as the webhook leaves it. No node runs it, but its token is real."""
        sidecar = manifests.container("pillion-proxy", "pillion")
        sidecar["args"] = ["proxy", f"--agents={agents}"]
        marks = {"labels": {INJECTED_LABEL: "true"}, "annotations": {AGENTS_ANNOTATION: agents}}
        self.create(
            f"{self.core}/pods", manifests.agent_pod(name, initContainers=[sidecar], **marks)
        )
        return Executor(self, self._broker, self.token(name))


@dataclass
class Executor:
    """Each method but `take` returns the broker's answer as it came."""

    team: Askers
    broker: Broker
    token: str

    def at(self, broker):
        return replace(self, broker=broker)

    def send(self, route, timeout=40, **body):
        url, headers = f"{self.broker.url}{query_api.PATH}/{route}", {}
        headers["Authorization"] = f"Bearer {self.token}"
        return httpx2.post(url, json=body, headers=headers, verify=TRUST, timeout=timeout).json()

    def try_taking(self, **fields):
        files = self.team.files()
        revision = config.loads(files["config.json"]).revision
        return self.send("take", **{"id": secrets.token_hex(8), "revision": revision} | fields)

    def take(self, **fields):
        """Waits for a Query, and returns its lease and its plan."""
        found = wait_until(lambda: self.try_taking(wait=1, **fields), "a Query")
        given = msgspec.convert(found["assignment"], query_api.Assignment)
        plan = query_seal.unseal(given.sealed, self.team.files()["task.key"], given.uid)
        return found["assignment"]["lease"], plan

    def settle(self, lease, outcome="done", content="Hello.", **fields):
        return self.send("settle", lease=lease, outcome=outcome, content=content, **fields)

    def why_lost(self, lease):
        """Renews the lease until it ends."""
        found = wait_until(lambda: self.send("renew", leases=[lease], wait=20), "the lease's end")
        return found["lost"][0]["reason"]
