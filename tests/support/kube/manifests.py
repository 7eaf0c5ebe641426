"""Manifests that cluster tests share. Each is a plain dict, to change as a test needs."""

from pillion_core.conventions import API_VERSION, INJECT_LABEL
from tests.support.kube.node import RUNTIME_IMAGE

SAMPLE_PORT = 8000
MAY_RUN = {"pillion.dev/run": "enabled"}
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


def container(name, *command, env=None):
    """Of the runtime image, and fit for Pod Security `restricted`. A dict in env is a valueFrom."""
    return {
        "name": name,
        "image": RUNTIME_IMAGE,
        "command": list(command),
        "env": [
            {"name": key, "valueFrom" if isinstance(value, dict) else "value": value}
            for key, value in (env or {}).items()
        ],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def pod(name, *containers, labels=None, annotations=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
        "spec": {"containers": list(containers), "terminationGracePeriodSeconds": 1, **spec},
    }


def agent_pod(name="agent", *, command=("sleep", "infinity"), env=None, **options):
    """A plain pod that knows nothing of Pillion. Its container is named `agent`."""
    return pod(name, container("agent", *command, env=env), **options)


def sample_server(name, *flags, env=None):
    """A sample MCP server's Pod, opted out of injection and with a writable /tmp, and Service."""
    command = ["python", "-m", "pillion_runtime.samples", f"--name={name}", "--host=0.0.0.0"]
    server = container("server", *command, *flags, env=env)
    server["readinessProbe"] = {"tcpSocket": {"port": SAMPLE_PORT}, "periodSeconds": 1}
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": SAMPLE_PORT}]},
    }
    return [pod(name, server, labels={"app": name, INJECT_LABEL: "disabled"}), service]


def secret(name, data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


def tls_secret(name, pair, more=None):
    files = {"tls.crt": pair.certificate, "tls.key": pair.key, **(more or {})}
    return {**secret(name, files), "type": "kubernetes.io/tls"}


def from_secret(name, key):
    return {"secretKeyRef": {"name": name, "key": key}}


def mcp_server(name, *, url=None, service=None, transport="http", headers=None, **spec):
    """An MCPServer at `url`, or at a Service, by default its namesake. Headers are like env."""
    path = "sse" if transport == "sse" else "mcp"
    reference = {"serviceRef": {"name": service or name, "port": "http", "path": path}}
    return {
        "apiVersion": API_VERSION,
        "kind": "MCPServer",
        "metadata": {"name": name},
        "spec": {
            "address": {"value": url} if url else {"valueFrom": reference},
            "transport": transport,
            "headers": [
                {"name": key, "value": {"valueFrom" if isinstance(value, dict) else "value": value}}
                for key, value in (headers or {}).items()
            ],
            **spec,
        },
    }


def stdio_server(name, *, env=None, pillion=None, **run):
    """An MCPServer with `run`. A dict in env is a valueFrom."""
    run["env"] = container(name, env=env)["env"]
    return {
        "apiVersion": API_VERSION,
        "kind": "MCPServer",
        "metadata": {"name": name},
        "spec": {"pillion": {"run": run, **(pillion or {})}},
    }


def open_crd(group, version, kind):
    """A CRD that accepts any content."""
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }
