"""Renders manifests with no cluster, for `pillion render`, `run` and `demo`."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol, Self

from pydantic import AfterValidator, Field, model_validator

from pillion_controller.render import agents, declared, models, namespaces
from pillion_core import config
from pillion_core.conventions import IMPORT_ANNOTATION, INJECT_LABEL
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.resources.agent import Agent
from pillion_kube.resources.base import InvalidError, Lenient, Resource
from pillion_kube.resources.kinds import (
    AGENT,
    CONFIG_MAP,
    MCP_SERVER,
    MODEL,
    NAMESPACE,
    SECRET,
    SERVICE,
    TOOL,
    Json,
    Kind,
)
from pillion_kube.resources.lookup import Lookup
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.model import ModelResource
from pillion_kube.resources.tool import Tool

_MAX_REPORTED = 20
# An Agent with one of these is valid, and is served as far as that is safe.
_WARNINGS = (
    agents.OVERRIDE_UNMATCHED,
    agents.GLOB_UNMATCHED,
    agents.GLOBS_WITHHELD,
    models.NOT_FOUND,
    models.WITHHELD,
)


class RenderError(PillionError):
    """One line for each broken object."""


class Manifest(Protocol):
    """`str()` of it names the file and the object."""

    @property
    def body(self) -> Json: ...


@dataclass(frozen=True)
class Rendered:
    """The config that the files give, and what to warn their author of."""

    config: config.Config
    warnings: list[str]
    lookup: Lookup
    namespace: str
    rendering: namespaces.Rendering


def _check_base64(value: str) -> str:
    compact = "".join(value.split())
    try:
        base64.b64decode(compact, validate=True)
    except ValueError:
        raise ValueError("must be base64; plain text goes in stringData") from None
    return compact


_Base64 = Annotated[str, AfterValidator(_check_base64)]


class _Core(Resource, Lenient):
    """The part of a built-in kind that rendering reads."""

    model_config = Lenient.model_config


class _Secret(_Core):
    """A Secret, with `stringData` merged into `data` as the API server does."""

    type: str = ""
    data: dict[str, _Base64] = Field(default_factory=dict)
    string_data: dict[str, str] = Field(default_factory=dict, exclude=True)

    @model_validator(mode="after")
    def _merge(self) -> Self:
        for key, value in self.string_data.items():
            self.data[key] = base64.b64encode(value.encode(errors="surrogatepass")).decode()
        return self


class _ConfigMap(_Core):
    """A ConfigMap's values."""

    data: dict[str, str] = Field(default_factory=dict)
    binary_data: dict[str, _Base64] = Field(default_factory=dict)


class _Port(Lenient):
    """One port of a Service."""

    name: str = ""
    port: int = Field(ge=1, le=65535)
    app_protocol: str = ""


class _ServiceSpec(Lenient):
    """The ports of a Service."""

    ports: tuple[_Port, ...] = ()


class _Service(_Core):
    """A Service, for a `serviceRef` to resolve against."""

    spec: _ServiceSpec = _ServiceSpec()


_MODELS: dict[Kind, type[Resource]] = {
    MCP_SERVER: MCPServer,
    TOOL: Tool,
    AGENT: Agent,
    MODEL: ModelResource,
    SECRET: _Secret,
    CONFIG_MAP: _ConfigMap,
    SERVICE: _Service,
    NAMESPACE: _Core,
}
_OWN_KINDS = (MCP_SERVER, TOOL, AGENT, MODEL)


def render_manifests(manifests: Iterable[Manifest], namespace: str | None = None) -> Rendered:
    """The config of one namespace, to which objects that name none belong."""
    relevant = [(kind, manifest) for manifest in manifests if (kind := _kind(manifest))]
    named = {_namespace(item) for kind, item in relevant if kind in _OWN_KINDS}
    chosen = namespace or _choose(relevant, named)
    files = _Files(relevant, chosen)
    rendering = namespaces.render(chosen, files)

    errors = [
        f"{files.label(MCP_SERVER, *entry.key)}: {entry.fault}"
        for entry in rendering.servers
        if entry.fault
    ]
    for problem in rendering.import_problems:
        errors.append(f"{files.label(NAMESPACE, '', chosen)}: {IMPORT_ANNOTATION}: {problem}")
    for entry in rendering.servers:
        broken = dict.fromkeys(entry.server.tools.reasons.values())
        errors += (f"{files.label(MCP_SERVER, *entry.key)}: {problem}" for problem in broken)
    warnings = [
        f"{files.label(MCP_SERVER, *entry.key)}: withheld, since {entry.obstacle}"
        for entry in rendering.servers
        if entry.obstacle
    ]
    warnings += (
        f"{files.label(TOOL, chosen, declared.tool_name(tool))}: {tool.withheld}"
        for tool in rendering.tools
        if tool.withheld
    )
    # Files that hold a Model which cannot be used still give their tools.
    warnings += (
        f"{files.label(MODEL, chosen, model.entry.name)}: withheld: {model.entry.withheld}"
        for model in rendering.models
        if model.entry.withheld
    )
    for agent in rendering.agents:
        label = files.label(AGENT, chosen, agent.entry.name)
        for reason, message in agent.failures:
            if reason == agents.TOOL_NOT_FOUND:
                name = message.partition(" is not in namespace")[0]
                warnings.append(f"{label}: {name} is not in the files, so it is left out")
            else:
                (warnings if reason in _WARNINGS else errors).append(f"{label}: {message}")
    # List the broken objects too: one that seems to be missing may just have an invalid name.
    _refuse(errors and [*errors, *files.broken.values()])

    rendered = rendering.config()
    if others := sorted(named - {chosen, ""}):
        warnings.append(f"this is the config of {chosen}; use -n for {visible(', '.join(others))}")
    elif not (rendered.servers or rendered.agents or rendered.models):
        warnings.append("the files hold no MCPServer or Agent")
    if len(config.dumps(rendered)) > namespaces.MAX_BYTES:
        warnings.append("the config is over 1 MiB, so a cluster would withhold its largest entries")
    return Rendered(rendered, warnings, files, chosen, rendering)


def as_stored(kind: Kind, written: Json, namespace: str) -> Json:
    """What rendering reads of an object, as the API server would give it. Raises InvalidError."""
    metadata = {**(written.get("metadata") or {}), "namespace": namespace or None}
    body = {**written, "metadata": metadata}
    parsed = _MODELS[kind].parse(body)
    if kind not in _OWN_KINDS:
        return parsed.model_dump(mode="json", by_alias=True)
    if isinstance(parsed, Tool):
        # Gates are read without the model, so a quoted "false" must be a boolean by then.
        body["spec"] = parsed.spec.to_json()
    return body


def _kind(manifest: Manifest) -> Kind | None:
    written = manifest.body["kind"], manifest.body["apiVersion"]
    return next((kind for kind in _MODELS if (kind.name, kind.api_version) == written), None)


def _namespace(manifest: Manifest) -> str:
    return str((manifest.body.get("metadata") or {}).get("namespace") or "")


def _choose(relevant: Sequence[tuple[Kind, Manifest]], named: set[str]) -> str:
    labelled = {
        str(metadata.get("name"))
        for kind, item in relevant
        if kind is NAMESPACE
        and isinstance((metadata := item.body.get("metadata") or {}).get("labels"), dict)
        and metadata["labels"].get(INJECT_LABEL) in ("enabled", "opt-in")
    }
    with_agents = {_namespace(item) for kind, item in relevant if kind is AGENT}
    for candidates in (labelled, with_agents - {""}, named - {""}):
        if len(candidates) == 1:
            return candidates.pop()
    if several := sorted((labelled | named) - {""}):
        raise RenderError(
            f"the files cover several namespaces ({visible(', '.join(several), limit=300)}); "
            "choose one with -n"
        )
    return "default"


def _refuse(errors: list[str]) -> None:
    if more := errors[_MAX_REPORTED:]:
        errors = [*errors[:_MAX_REPORTED], f"and {len(more)} more"]
    if errors:
        raise RenderError("\n".join(errors))


class _Files:
    """A `Lookup` over manifests, each checked as the API server would check it."""

    def __init__(self, manifests: Iterable[tuple[Kind, Manifest]], default: str) -> None:
        self._bodies: dict[tuple[Kind, str], dict[str, Json]] = defaultdict(dict)
        self._labels: dict[tuple[Kind, str, str], str] = {}
        # A built-in object that is broken matters only if something refers to it.
        self.broken: dict[tuple[Kind, str, str], str] = {}
        for kind, manifest in manifests:
            self._add(kind, manifest, "" if kind is NAMESPACE else _namespace(manifest) or default)
        _refuse([error for place, error in self.broken.items() if place[0] in _OWN_KINDS])

    def _add(self, kind: Kind, manifest: Manifest, namespace: str) -> None:
        name = (manifest.body.get("metadata") or {}).get("name", "")
        place = kind, namespace, name
        try:
            body = as_stored(kind, manifest.body, namespace)
        except InvalidError as error:
            self.broken[place] = f"{manifest}: {error}"
            return
        if self._bodies[kind, namespace].setdefault(name, body) != body:
            self.broken[place] = f"{manifest}: it differs from {self._labels[place]}; remove one"
        self._labels.setdefault(place, str(manifest))

    def label(self, kind: Kind, namespace: str, name: str) -> str:
        return self._labels[kind, namespace, name]

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        if error := self.broken.get((kind, namespace, name)):
            raise RenderError(error)
        return self._bodies[kind, namespace].get(name)

    def all(self, kind: Kind, namespace: str) -> Sequence[Json]:
        return list(self._bodies[kind, namespace].values())
