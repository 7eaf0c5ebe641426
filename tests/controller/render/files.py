"""Renders dicts as `pillion render` renders files."""

import pytest

from pillion_cli.files.manifests import Manifest
from pillion_controller.render.offline import render_manifests
from pillion_core.errors import PillionError


def render(*bodies, namespace=None):
    return render_manifests([Manifest("a.yaml", body) for body in bodies], namespace)


def refusal(*bodies, namespace=None):
    with pytest.raises(PillionError) as caught:
        render(*bodies, namespace=namespace)
    return str(caught.value)


class Objects:
    """A Lookup that takes objects as they are, as the cluster's does."""

    def __init__(self, *bodies):
        self._bodies = bodies
        for body in bodies:
            body["metadata"].setdefault("namespace", "" if body["kind"] == "Namespace" else "team")

    def get(self, kind, namespace, name):
        return next(
            (it for it in self.all(kind, namespace) if it["metadata"]["name"] == name), None
        )

    def all(self, kind, namespace):
        place = kind.name, namespace
        return [it for it in self._bodies if (it["kind"], it["metadata"]["namespace"]) == place]
