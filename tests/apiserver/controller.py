"""`pillion controller` as a process. It may reach loopback, so give it only local servers."""

import json
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support.kube.helm import SYSTEM
from tests.support.kube.kubectl import condition
from tests.support.processes import PILLION, Process, free_port
from tests.support.waiting import wait_until


class Controller(Process):
    """Entering waits until it is ready. With `pod`, it stands for election under that name."""

    def __init__(self, kubeconfig, *flags, pod=None, loopback=True, env=None):
        port = free_port()
        flags = [*flags, *["--allow-loopback"] * loopback, *["--no-leader-election"] * (not pod)]
        own = {"KUBECONFIG": str(kubeconfig), "POD_NAMESPACE": SYSTEM, "POD_NAME": pod or ""}
        command = [*PILLION, "controller", f"--port={port}", *flags]
        super().__init__(*command, port=port, env=own | (env or {}))

    def _is_up(self):
        return super()._is_up() and self.fetch("/readyz")[0] == 200

    def fetch(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}") as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples of `pillion_controller_NAME` that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.fetch("/metrics")[1])
            for sample in family.samples
            if sample.name == f"pillion_controller_{name}"
            and labels.items() <= sample.labels.items()
        )

    def wait_for_probes(self, count):
        goal = self.metric("probes_total") + count
        wait_until(
            lambda: self.metric("probes_total") >= goal, f"{count} more probes", interval=0.2
        )


def rendered(namespace):
    """The namespace's config with its servers and Agents by name, or None."""
    text = (namespace.secret("pillion-config") or {}).get("config.json")
    config = json.loads(text or "null")
    return config and {
        kind: {entry["name"]: entry for entry in config.get(kind, [])}
        for kind in ("servers", "agents")
    }


def wait_for_config(namespace, test):
    def passing():
        config = rendered(namespace)
        return config and test(config) and config

    return wait_until(passing, f"the config of {namespace.namespace}", interval=0.2)


def wait_for_reason(namespace, kind, name, reason, type="Available"):
    """Returns the object once a condition gives that reason for its present spec."""

    def is_there(found):
        seen = condition(found, type)
        current = seen.get("observedGeneration") == found["metadata"]["generation"]
        return current and seen["reason"] == reason

    return namespace.wait_for(kind, name, is_there)


def event_reasons(namespace, name):
    events = namespace.items("events", f"--field-selector=involvedObject.name={name}")
    events.sort(key=lambda event: int(event["metadata"]["resourceVersion"]))
    return [event["reason"] for event in events]


def tool_names(namespace):
    return sorted(tool["metadata"]["name"] for tool in namespace.items("tools"))
