"""Takes in the files' objects as an API server would, and says which it would refuse."""

from collections.abc import Iterator
from typing import Any

from pillion_cli.checks import sources, stand_ins, wording
from pillion_cli.checks.findings import Note, Subject, failure, unknown
from pillion_cli.checks.objects import Objects
from pillion_cli.files.manifests import Manifest
from pillion_controller.render import offline
from pillion_core.conventions import API_VERSION, GROUP
from pillion_kube.resources import kinds
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import NAMESPACE, QUERY, SECRET, Json, Kind
from pillion_kube.resources.query import Query
from pillion_webhook.inject.annotations import DOMAIN

_CORE = (NAMESPACE, SECRET, kinds.CONFIG_MAP, kinds.SERVICE)
_KINDS = {(kind.api_version, kind.name): kind for kind in (*sources.OWN_KINDS, *_CORE)}
_OWN_NAMES = {kind.name for kind in sources.OWN_KINDS}
PAGES = {
    kinds.MCP_SERVER: "docs/mcpserver.md",
    kinds.TOOL: "docs/tool.md",
    kinds.AGENT: "docs/agent-resource.md",
    kinds.MODEL: "docs/model.md",
    QUERY: "docs/query.md",
}


class Reading:
    """The objects that were taken in, and the Secrets that the files have only in sealed form."""

    def __init__(self, default_namespace: str) -> None:
        self.objects, self._default = Objects(), default_namespace
        # Each one's keys, or None if the files do not show them all.
        self.sealed: dict[kinds.Key, list[str] | None] = {}
        # A built-in object that is invalid matters only if something refers to it.
        self.invalid: dict[tuple[Kind, str, str], list[Note]] = {}
        self._first: dict[tuple[Kind, str, str], Manifest] = {}

    def subject(self, item: Manifest) -> Subject:
        name = item.name or str((item.body.get("metadata") or {}).get("generateName") or "")
        namespace = None if item.kind == NAMESPACE.name else item.namespace or self._default
        return Subject(item.kind, name, namespace, item.source)

    def take(self, item: Manifest) -> Iterator[Note]:
        subject, kind = self.subject(item), _KINDS.get((item.body["apiVersion"], item.kind))
        if sealed := _sealed(item):
            self.sealed[subject.namespace or "", sealed[0]] = sealed[1]
        elif kind:
            yield from self._store(kind, item, subject)
        elif found := _of_other_kind(item):
            yield found[0].about(subject, found[1])

    def _store(self, kind: Kind, item: Manifest, subject: Subject) -> Iterator[Note]:
        namespace, written = subject.namespace or "", item.body
        if subject.name and not item.name:
            # The API server ends such a name with letters of its own.
            name = f"{subject.name}{len(self._first)}"
            written = written | {"metadata": written["metadata"] | {"name": name}}
        place = kind, namespace, (written.get("metadata") or {}).get("name") or ""
        first = self._first.setdefault(place, item)
        try:
            body = _as_stored(kind, written, namespace)
        except InvalidError as error:
            notes = [_invalid(kind, text, subject) for text in wording.problems(str(error))]
            if kind in _CORE and kind is not NAMESPACE:
                self.invalid[place] = notes
                return
            yield from notes
            # What refers to it is not at fault too.
            if kind in stand_ins.KINDS and place[2] and first is item:
                stand_ins.for_resource(self.objects, kind, place[1:])
            return
        if first is item:
            self.objects.put(kind, body, item.source)
        elif self.objects.get(*place) not in (None, body):
            yield failure(
                f"it differs from the one in {first.source}, and the last one applied wins",
                "remove one, or check one environment's files at a time",
            ).about(subject, "metadata.name")


def _as_stored(kind: Kind, written: Json, namespace: str) -> Json:
    if kind is QUERY:
        body = written | {"metadata": (written.get("metadata") or {}) | {"namespace": namespace}}
        Query.parse(body)
    else:
        body = offline.as_stored(kind, written, namespace)
    if kind is kinds.SERVICE:
        # Rendering reads only the ports.
        spec = written.get("spec") or {}
        body["spec"] |= {key: spec.get(key) for key in ("selector", "type", "clusterIP")}
    if kind is NAMESPACE:
        body["metadata"]["namespace"] = ""
    return body


def _invalid(kind: Kind, text: str, subject: Subject) -> Note:
    field, rest = wording.field_and_rest(text)
    fix = f"correct it; see {PAGES[kind]}" if kind in PAGES else "correct it"
    found = failure(rest, fix) if "; " not in rest else wording.note("failure", rest, fix)
    return found.about(subject, field or "spec")


def _of_other_kind(item: Manifest) -> tuple[Note, str] | None:
    """Other projects' kinds are none of Pillion's business, unless they look meant for it."""
    if item.group == GROUP:
        fix = wording.choose(item.kind, _OWN_NAMES, "remove it") + "; see docs/migrating.md"
        return failure(f"Pillion has no kind {item.kind} in {GROUP}", fix), "kind"
    is_near = item.group == DOMAIN or wording.nearest(item.group, [GROUP]) or not item.group
    if item.kind in _OWN_NAMES and is_near:
        return failure(f"{item.kind} is not in that group", f"write {API_VERSION}"), "apiVersion"
    if item.group == "kustomize.config.k8s.io":
        fix = "check its output: kubectl kustomize FOLDER | pillion check -f -"
        return unknown("its patches, generators and namespace are not applied here", fix), "kind"
    return None


def _sealed(item: Manifest) -> tuple[str, list[str] | None] | None:
    """The name and the keys of the Secret that this object becomes, if its values are hidden."""
    body, spec = item.body, _mapping(item.body, "spec")
    match item.group, item.kind:
        case "", "Secret":
            keys = [*_mapping(body, "data"), *_mapping(body, "stringData")]
            # SOPS encrypts the values in place. An empty Secret is there for a program to fill.
            return (item.name, keys or None) if "sops" in body or not keys else None
        case "bitnami.com", "SealedSecret":
            keys = [*_mapping(spec, "encryptedData"), *_mapping(spec, "template", "data")]
            return item.name, keys or None
        case "external-secrets.io", "ExternalSecret":
            target, data = _mapping(spec, "target"), spec.get("data")
            is_open = (
                spec.get("dataFrom")
                or target.get("template")
                or target.get("creationPolicy") == "Merge"
            )
            listed = data if isinstance(data, list) and not is_open else []
            keys = [str(_mapping(each).get("secretKey")) for each in listed]
            return str(target.get("name") or item.name), keys or None
        case "cert-manager.io", "Certificate":
            return str(spec.get("secretName")), None
    return None


def _mapping(value: Any, *path: str) -> Json:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
