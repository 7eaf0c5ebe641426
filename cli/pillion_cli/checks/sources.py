"""Finds each place where a spec refers to a Secret, a ConfigMap or a Service."""

from collections.abc import Iterator
from typing import NamedTuple

from pillion_cli.checks.objects import Objects
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import CONFIG_MAP, SECRET, SERVICE, Json, Kind
from pillion_kube.resources.parts.authorization import PrivateKeyRef

OWN_KINDS = (kinds.MCP_SERVER, kinds.TOOL, kinds.AGENT, kinds.MODEL, kinds.QUERY)

_KINDS = {
    **dict.fromkeys(("secretKeyRef", "clientSecretRef", "listingTokenRef", "secret"), SECRET),
    "tokenSecretRef": SECRET,
    **dict.fromkeys(("configMapKeyRef", "configMap"), CONFIG_MAP),
    "serviceRef": SERVICE,
}
# These hold the user's own keys, which may have any name.
_FREE_FORM = ("inputSchema", "outputSchema", "labelSelector", "selector", "authorizationParams")


class Source(NamedTuple):
    """One reference, and the field that holds it."""

    field: str
    kind: Kind
    namespace: str
    name: str
    # None if the whole object is meant.
    key: str | None
    written: Json

    @property
    def may_be_absent(self) -> bool:
        """A login or the controller creates a token Secret."""
        return self.written.get("optional") is True or self.field.endswith(".tokenSecretRef")


def in_namespace(objects: Objects, namespace: str) -> Iterator[tuple[Kind, Json, Source]]:
    """Each reference, after the kind and the object that has it."""
    for kind in OWN_KINDS:
        for body in objects.real(kind, namespace):
            for source in _below(body.get("spec"), "spec", namespace):
                yield kind, body, source


def _below(value: object, path: str, namespace: str) -> Iterator[Source]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _below(item, f"{path}[{index}]", namespace)
    for key, child in value.items() if isinstance(value, dict) else ():
        name = child.get("name", child.get("secretName")) if isinstance(child, dict) else None
        if key in _KINDS and isinstance(name, str):
            owner = child.get("namespace") if key == "serviceRef" else None
            usual = PrivateKeyRef.model_fields["key"].default if "privateKeyJWT" in path else None
            wanted = child.get("key") or usual
            place = str(owner or namespace), name, None if wanted is None else str(wanted)
            yield Source(f"{path}.{key}", _KINDS[key], *place, child)
        elif key not in _FREE_FORM:
            yield from _below(child, f"{path}.{key}", namespace)
