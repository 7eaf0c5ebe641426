"""Models as users write them."""

import base64

from pillion_core.conventions import API_VERSION
from tests.models.provider import KEY, MODEL

URL = "http://127.0.0.1:1/v1"


def from_secret(name="model-key", key="key"):
    return {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}


def key_secret(key=KEY, name="model-key"):
    data = {"key": base64.b64encode(key.encode()).decode()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}


def model(name, provider="openai", url=URL, *, labels=None, spec=None, **settings):
    """A setting that is None is left out, and a string becomes its `value`."""
    settings = {"baseUrl": url, "apiKey": from_secret(), **settings}
    written = {
        field: {"value": value} if isinstance(value, str) and field != "temperature" else value
        for field, value in settings.items()
        if value is not None
    }
    return {
        "apiVersion": API_VERSION,
        "kind": "Model",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {
            "provider": provider,
            "model": {"value": MODEL},
            "config": {provider: written},
            **(spec or {}),
        },
    }


def override(name, value, **labels):
    value = {"value": value} if isinstance(value, str) else value
    selector = {"labelSelector": {"matchLabels": labels}} if labels else {}
    return {"resourceType": "model", "headers": [{"name": name, "value": value}], **selector}


def agent(name="helper", **spec):
    return {"apiVersion": API_VERSION, "kind": "Agent", "metadata": {"name": name}, "spec": spec}
