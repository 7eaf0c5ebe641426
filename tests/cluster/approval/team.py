"""A namespace with a database server whose destructive tools are gated, agents, and an approver."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cli.invoking import invoke
from tests.support.kube import manifests
from tests.support.kube.kubectl import Kubectl, condition
from tests.support.waiting import wait_until

POLICY = {
    "rules": [{"tools": ["delete_*"], "require": 'args.table != "audit"', "message": "Keep it."}],
    "approval": [
        {"tools": ["delete_*"], "when": '!args.table.startsWith("scratch")'},
        {"tools": ["drop_*"], "timeout": "2s"},
    ],
}
_KEY = manifests.from_secret("db", "key")


def _source(name):
    return Path(__file__).with_name(name).read_text()


def _named(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


class Team:
    """The agents' pods run as the ServiceAccount `writer`. The approver is `oncall`."""

    def __init__(self, cluster, kubectl, pods):
        self.kubectl, self._api, self._pool = kubectl, cluster.client(), ThreadPoolExecutor(16)
        here = kubectl.namespace
        self.approver = f"system:serviceaccount:{here}:oncall"
        self.records = f"/apis/pillion.dev/v1alpha1/namespaces/{here}/toolapprovals"
        self._ledger = f"/api/v1/namespaces/{here}/pods/db:8000/proxy/ledger"
        server, service = manifests.sample_server("db", env={"KEY": _KEY})
        server["spec"]["containers"][0]["command"] = ["python", "-c", _source("database_server.py")]
        waiting = {"pillion.dev/wait-for": "db"}
        kubectl.apply(
            *(_named("ServiceAccount", name) for name in ("writer", "oncall")),
            manifests.secret("db", {"key": "key-of-the-database"}),
            manifests.mcp_server("db", headers={"X-Api-Key": _KEY}, pillion={"tools": POLICY}),
            server,
            service,
            *(
                manifests.agent_pod(name, serviceAccountName="writer", annotations=waiting)
                for name in pods
            ),
        )
        # The agents get the role too, to show that it is of no use for their own calls.
        accounts = (f"--serviceaccount={here}:{name}" for name in ("oncall", "writer"))
        kubectl("create", "rolebinding", "approvers", "--clusterrole=pillion-approver", *accounts)
        self.oncall, self.writer = (
            Kubectl(cluster.kubeconfig_for(here, name), here) for name in ("oncall", "writer")
        )
        kubectl.wait_ready("db", *pods)

    def close(self):
        """Ends the pods first, since calls that still wait keep their threads."""
        self.kubectl("delete", "pods", "--all", "--wait=false")
        self._pool.shutdown()
        self._api.close()

    def start(self, work, *arguments):
        return self._pool.submit(work, *arguments)

    def start_calls(self, *calls, pod="agent"):
        """A future for the results. Each call is as `sdk_agent` takes it."""
        return self.start(self.kubectl.python, pod, _source("sdk_agent.py"), json.dumps(calls))

    def ledger(self):
        return self._api.get(self._ledger).raise_for_status().json()

    def received(self):
        """Each call that has reached the server since `forget`."""
        return [(call["tool"], call["arguments"]) for call in self.ledger()]

    def receives(self, count):
        wait_until(lambda: len(self.ledger()) >= count, f"{count} calls at the server")

    def forget(self):
        self._api.delete(self._ledger).raise_for_status()

    def record(self, name):
        return self._api.get(f"{self.records}/{name}").raise_for_status().json()

    def pending(self, count):
        """Waits until exactly that many requests are pending. Their arguments, by name."""

        def found():
            listed = self._api.get(self.records).raise_for_status().json()["items"]
            pending = [each for each in listed if phase(each) == "Pending"]
            return len(pending) == count and [pending]

        (pending,) = wait_until(found, f"{count} pending requests", interval=0.1)
        return {
            each["metadata"]["name"]: json.loads(each["spec"]["request"]["arguments"])
            for each in pending
        }

    def reaches(self, name, wanted):
        wait_until(lambda: phase(self.record(name)) == wanted, f"{name} to be {wanted}")

    def decide(self, verb, name, *flags, by=None):
        """Runs `pillion approvals`, as the approver unless `by` is another kubectl."""
        where = f"--kubeconfig={(by or self.oncall).kubeconfig}", "-n", self.kubectl.namespace
        return invoke("approvals", verb, name, *flags, *where)

    def approve(self, name):
        done = self.decide("approve", name)
        assert done.exit_code == 0, done.output


def phase(record):
    return record.get("status", {}).get("phase")


def deletion(table, route="default", **options):
    return {"route": route, "tool": "delete_rows", "arguments": {"table": table}, **options}


def enable_broker(release, *flags, **values):
    release.upgrade({"broker": {"enabled": True, **values}}, *flags)
    # A webhook pod from before would inject a sidecar that knows no broker.
    replicas(release.kubectl, "webhook")


def replicas(system, component):
    """The component's two pods, once both are ready and there is no other."""

    def settled():
        pods = system.items("pods", f"--selector=app.kubernetes.io/component={component}")
        ready = [pod for pod in pods if condition(pod, "Ready").get("status") == "True"]
        return len(pods) == len(ready) == 2 and pods

    return wait_until(settled, f"two {component} pods", timeout=120, interval=0.3)
