"""Small pods, and what injection makes of them."""

import json

import pytest

from pillion_webhook.inject import injection, sidecar
from pillion_webhook.inject.errors import RefusalError
from pillion_webhook.inject.settings import Settings

SETTINGS = Settings(image="registry.example/tools/pillion-runtime:1.2.3")
CONFIG_VOLUME = {"name": "stolen", "secret": {"secretName": "pillion-config"}}


def container(name="agent", env=None, **fields):
    """A dict in `env` is a valueFrom."""
    variables = [
        {"name": key, "valueFrom" if isinstance(value, dict) else "value": value}
        for key, value in (env or {}).items()
    ]
    return {"name": name, "image": "agent:1", **({"env": variables} if env else {}), **fields}


def pod(*containers, ask=None, labels=None, annotations=None, **spec):
    """`ask` has Pillion's annotations, without their domain."""
    asked = {f"pillion.dev/{key}": value for key, value in (ask or {}).items()}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "a", "labels": labels or {}, "annotations": annotations or asked},
        "spec": {"containers": list(containers) or [container()], **spec},
    }


def decide(raw, settings=SETTINGS):
    return injection.decide(raw, settings)


def inject(raw, settings=SETTINGS):
    return decide(raw, settings).apply(raw)


def refusal(raw, settings=SETTINGS):
    with pytest.raises(RefusalError) as caught:
        decide(raw, settings)
    return str(caught.value)


def named(raw, name):
    everything = raw["spec"].get("initContainers", []) + raw["spec"]["containers"]
    return next(each for each in everything if each["name"] == name)


def proxy(raw):
    return named(raw, "pillion-proxy")


def flags(raw):
    return sidecar.flags(proxy(raw)["args"])


def variables(raw, name="agent"):
    return {each["name"]: each.get("value") for each in named(raw, name).get("env", [])}


def entries(raw, name="agent"):
    listed = json.loads(variables(raw, name)["AGENT_MCP_SERVERS"])
    return [(entry["name"], entry["url"].removeprefix("http://127.0.0.1:7411")) for entry in listed]


def review(raw, **request):
    kind = {"group": "", "version": "v1", "kind": "Pod"}
    fields = {"uid": "7", "kind": kind, "operation": "CREATE", "namespace": "team", "object": raw}
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": fields | request,
    }
