"""Finds Pillion in a cluster, whatever its release's name and namespace."""

import json
from dataclasses import dataclass

from pillion_cli.cluster.access import Cluster
from pillion_kube.client.api import KubeError
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json, Kind

SELECTOR = "app.kubernetes.io/name=pillion"
_WEBHOOKS = Kind(
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
    "admissionregistration.k8s.io/v1",
)
_ENDPOINT_SLICE = Kind("EndpointSlice", "endpointslices", "discovery.k8s.io/v1")


@dataclass(frozen=True)
class Installation:
    """One release of the chart, as its webhook configuration shows it."""

    name: str
    # One of the MutatingWebhookConfiguration's entries. They differ only in what they select.
    webhook: Json

    @property
    def namespace(self) -> str:
        return str(self.webhook["clientConfig"]["service"]["namespace"])

    @property
    def service(self) -> str:
        return str(self.webhook["clientConfig"]["service"]["name"])

    @property
    def broker(self) -> str:
        """The name of the broker's Service, if the chart has one."""
        return f"{self.name}-broker"

    def covers(self, namespace: str) -> bool:
        """Whether the chart's `namespaces` and `excludedNamespaces` let it be injected."""
        return all(
            (namespace in rule["values"]) == (rule["operator"] == "In")
            for rule in self.webhook["namespaceSelector"].get("matchExpressions", [])
            if rule["key"] == "kubernetes.io/metadata.name" and "values" in rule
        )

    def watches(self, namespace: str) -> bool:
        """Whether its controller keeps status there, as it does even where nothing is injected."""
        return all(
            namespace in rule["values"]
            for rule in self.webhook["namespaceSelector"].get("matchExpressions", [])
            if rule["key"] == "kubernetes.io/metadata.name" and rule["operator"] == "In"
        )

    def ready_pods(self, cluster: Cluster, service: str | None = None) -> set[tuple[str, int]]:
        """Each ready pod's name and port, once even if the Service is dual-stack.

        The Service is the webhook's, unless another is named.
        """
        labels = f"kubernetes.io/service-name={service or self.service}"
        return {
            (endpoint["targetRef"]["name"], port["port"])
            for part in cluster.items(_ENDPOINT_SLICE, self.namespace, labels)
            for port in part.get("ports") or []
            for endpoint in part.get("endpoints") or []
            if port.get("name") == "https"
            and "targetRef" in endpoint
            and endpoint["conditions"].get("ready")
        }

    def sidecar_image(self, cluster: Cluster) -> str | None:
        """What the webhook injects now, or None if the user may not see that."""
        try:
            settings = cluster.get(kinds.CONFIG_MAP, self.service, self.namespace)
            return str(json.loads(settings["data"]["settings.json"])["image"])
        except (KubeError, KeyError, ValueError):
            return None


def find(cluster: Cluster) -> list[Installation]:
    """Every installation. There can be several if each serves its own namespaces."""
    return [
        Installation(found["metadata"]["name"], found["webhooks"][0])
        for found in cluster.items(_WEBHOOKS, labels=SELECTOR)
        if found.get("webhooks") and "service" in found["webhooks"][0]["clientConfig"]
    ]


def serving(installations: list[Installation], namespace: str) -> Installation | None:
    return next((each for each in installations if each.covers(namespace)), None)
