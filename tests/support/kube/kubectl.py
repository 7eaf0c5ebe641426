"""kubectl, bound to one test cluster and one namespace."""

import base64
import json
import subprocess
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support.processes import require_tool
from tests.support.waiting import wait_until


def condition(resource, kind):
    """One of a resource's conditions, or an empty dict."""
    conditions = (resource or {}).get("status", {}).get("conditions", [])
    return next((entry for entry in conditions if entry["type"] == kind), {})


def _stream(manifests):
    return "\n---\n".join(item if isinstance(item, str) else json.dumps(item) for item in manifests)


@dataclass(frozen=True)
class Kubectl:
    kubeconfig: Path
    namespace: str = "default"

    def run(self, *arguments, input=None):
        """Runs kubectl and returns the finished process, whatever its exit code."""
        where = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.kubeconfig.parent}/cache"]
        command = [require_tool("kubectl"), *where, "-n", self.namespace, *map(str, arguments)]
        return subprocess.run(command, input=input or "", capture_output=True, text=True)

    def __call__(self, *arguments, input=None):
        """Runs kubectl, which must succeed, and returns its output."""
        done = self.run(*arguments, input=input)
        assert done.returncode == 0, f"kubectl {arguments}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def within(self, namespace):
        return replace(self, namespace=namespace)

    def new_namespace(self, inject="enabled", *, name=None, labels=None, annotations=None):
        """Creates a namespace in which pods can be made at once. `inject=None`: no label."""
        name = name or f"test-{uuid.uuid4().hex[:6]}"
        labels = {**({"pillion.dev/inject": inject} if inject else {}), **(labels or {})}
        metadata = {"name": name, "labels": labels, "annotations": annotations or {}}
        created = self.within(name)
        created.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        created.wait_for("serviceaccount", "default")
        return created

    def apply(self, *manifests):
        """Applies dicts or YAML texts."""
        self("apply", "-f", "-", input=_stream(manifests))

    def create(self, manifest, *flags):
        """Creates one object, and returns it as it was admitted."""
        return json.loads(self("create", "-f", "-", "-ojson", *flags, input=_stream([manifest])))

    def get(self, kind, name):
        """The object, or None."""
        return json.loads(self("get", kind, name, "-ojson", "--ignore-not-found") or "null")

    def items(self, kind, *flags):
        return json.loads(self("get", kind, "-ojson", *flags))["items"]

    def patch(self, kind, name, change, *flags):
        self("patch", kind, name, "--type=merge", "--patch", json.dumps(change), *flags)

    def secret(self, name):
        """A Secret's keys with their text, or None."""
        found = self.get("secret", name)
        data = (found or {}).get("data", {})
        return found and {key: base64.b64decode(value).decode() for key, value in data.items()}

    def wait_for(self, kind, name, test=bool, timeout=60):
        """Returns the object once it exists and passes `test`."""

        def passing():
            found = self.get(kind, name)
            return found and test(found) and found

        return wait_until(passing, f"{kind} {self.namespace}/{name}", timeout, interval=0.2)

    def wait_ready(self, *pods, timeout=90):
        names = [f"pod/{pod}" for pod in pods]
        self("wait", "--for=condition=Ready", f"--timeout={timeout}s", *names)

    def exec(self, pod, *command, container="agent", input=None):
        return self("exec", "-i", pod, "-c", container, "--", *command, input=input)

    def python(self, pod, code, *arguments, container="agent"):
        """Runs Python in a pod of the runtime image, and returns the JSON that it prints."""
        output = self.exec(pod, "python", "-", *arguments, container=container, input=code)
        return json.loads(output)

    def report(self):
        """The namespace's pods, Events and logs, to explain a failure."""
        logs = ["logs", "--all-containers", "--prefix", "--ignore-errors", "--tail=30"]
        pods = self.run("get", "pods", "-oname").stdout.split()[:6]
        commands = [["get", "pods"], ["events", "--types=Warning"], *([*logs, pod] for pod in pods)]
        outputs = (self.run(*command).stdout for command in commands)
        return f"--- namespace {self.namespace}\n" + "".join(outputs)
