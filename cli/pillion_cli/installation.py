"""Finds Pillion in a cluster, whatever its release's name and namespace."""

import json
from dataclasses import dataclass

from pillion_cli import kube

SELECTOR = "app.kubernetes.io/name=pillion"


@dataclass(frozen=True)
class Installation:
    name: str
    # One of the MutatingWebhookConfiguration's entries. They differ only in what they select.
    webhook: kube.Object

    @property
    def namespace(self) -> str:
        return str(self.webhook["clientConfig"]["service"]["namespace"])

    @property
    def service(self) -> str:
        return str(self.webhook["clientConfig"]["service"]["name"])

    def covers(self, namespace: str) -> bool:
        """Whether the chart's `namespaces` and `excludedNamespaces` let it be injected."""
        return all(
            (namespace in rule["values"]) == (rule["operator"] == "In")
            for rule in self.webhook["namespaceSelector"].get("matchExpressions", [])
            if rule["key"] == "kubernetes.io/metadata.name" and "values" in rule
        )

    def sidecar_image(self, cluster: kube.Cluster) -> str | None:
        """What the webhook injects now, or None if the user may not see that."""
        try:
            settings = cluster.get("configmaps", self.service, self.namespace)
            return str(json.loads(settings["data"]["settings.json"])["image"])
        except (kube.KubeError, KeyError, ValueError):
            return None


def find(cluster: kube.Cluster) -> list[Installation]:
    """There are several if each is restricted to its own namespaces."""
    return [
        Installation(found["metadata"]["name"], found["webhooks"][0])
        for found in cluster.items("mutatingwebhookconfigurations", labels=SELECTOR)
        if found.get("webhooks") and "service" in found["webhooks"][0]["clientConfig"]
    ]


def serving(installations: list[Installation], namespace: str) -> Installation | None:
    return next((each for each in installations if each.covers(namespace)), None)
