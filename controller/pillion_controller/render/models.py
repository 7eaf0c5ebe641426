"""Turns a Model into the entry that a probe and a sidecar call it with, and finds an Agent's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import msgspec

from pillion_controller.render import resolve, values
from pillion_core import config, credentials, headers
from pillion_core.text import visible
from pillion_kube.resources.agent import AgentSpec, Override, OverrideHeader
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.kinds import MODEL, Json
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.model import (
    Anthropic,
    Azure,
    Bedrock,
    Keyed,
    ModelResource,
    OpenAI,
    Setting,
)
from pillion_kube.resources.parts.values import Address

NOT_FOUND = "ModelNotFound"
WITHHELD = "ModelWithheld"
UNRESOLVED = "ModelUnresolved"
UNSUPPORTED = "AuthenticationUnsupported"
DEFAULT_NAME = "default"

_KEY_HEADERS = {"anthropic": ("x-api-key", ""), "azure": ("api-key", "")}
_BEARER = "Authorization", "Bearer "
_ANTHROPIC_PROPERTIES = ("temperature", "max_tokens")
# These stay text even if they read as a number.
_TEXT_PROPERTIES = ("user", "prompt_cache_key", "safety_identifier")
_MAX_MODEL_LENGTH = 2048


@dataclass(frozen=True)
class ResolvedModel:
    """A Model's entry in the config, its labels, and why it is withheld if it is."""

    entry: config.Model
    labels: Mapping[str, str]
    failure: Failure | None = None


class _Unsupported(Unresolved):
    """The Model authenticates in a way that the sidecar cannot."""


def model(body: Json, lookup: Lookup) -> ResolvedModel:
    name, labels = body["metadata"]["name"], body["metadata"].get("labels") or {}
    try:
        return ResolvedModel(_Resolution(ModelResource.parse(body), lookup).entry(), labels)
    except InvalidError as error:
        failure = Failure("InvalidSpec", str(error))
    except Unresolved as error:
        failure = Failure(
            UNSUPPORTED if isinstance(error, _Unsupported) else UNRESOLVED, str(error)
        )
    return ResolvedModel(config.Model(name, withheld=failure.message), labels, failure)


def of_agent(
    spec: AgentSpec, namespace: str, lookup: Lookup
) -> tuple[config.ModelRef | None, list[Failure]]:
    """The Agent's Model, and what its status must say. None of it affects the Agent's tools."""
    written = spec.model_ref or {}
    name = str(written.get("name") or "").strip() or DEFAULT_NAME
    label, owner = f'Model "{visible(name, limit=253)}"', written.get("namespace") or namespace
    if owner != namespace:
        message = f"{label} is in another namespace, which cannot share it; create it in this one"
        # Under its plain name, it would hide a Model of this namespace from the pod.
        return _withheld(visible(f"{owner}/{name}", limit=320), NOT_FOUND, message)
    if (body := lookup.get(MODEL, namespace, name)) is None:
        message = f"{label} is not in namespace {namespace}; create it, or remove spec.modelRef"
        return _withheld(visible(name, limit=253), NOT_FOUND, message) if written else (None, [])
    found = model(body, lookup)
    try:
        reference = overridden(spec.overrides, found, namespace, lookup)
        check_unmatched(spec.overrides, found, reference)
    except Unresolved as error:
        return _withheld(name, WITHHELD, f"{label} is withheld from this Agent: {error}")
    problem = found.failure and Failure(WITHHELD, f"{label} is withheld: {found.failure.message}")
    return reference, [problem] if problem else []


def overridden(
    overrides: Sequence[Override], model: ResolvedModel, namespace: str, lookup: Lookup
) -> config.ModelRef:
    """The headers that an Agent's or a Query's overrides give the Model. Raises Unresolved."""
    given: dict[str, tuple[OverrideHeader, str | None]] = {}
    for field, override in _for_models(overrides):
        try:
            if not override.label_selector.is_sound():
                raise Unresolved("labelSelector: In and NotIn need values, and others take none")
            if not override.label_selector.matches(model.labels):
                continue
            for header in override.headers:
                # It could steer the Model's key to another site behind the same address.
                if headers.is_routing(header.name):
                    raise Unresolved(f"{header.name} is a routing header; set it on the Model")
                if _parameter(header):
                    given[header.name.lower()] = header, None
                elif found := resolve.header_values([header], namespace, lookup):
                    given[header.name.lower()] = header, found[header.name]
        except Unresolved as error:
            raise Unresolved(f"{field}: {error}") from None
    sent = {header.name: value for header, value in given.values() if value is not None}
    return config.ModelRef(
        model.entry.name,
        headers=sent,
        secret_headers=resolve.secret_names((header for header, _ in given.values()), sent),
        query_headers={h.name: _parameter(h) for h, value in given.values() if value is None},
    )


def _withheld(name: str, reason: str, message: str) -> tuple[config.ModelRef, list[Failure]]:
    return config.ModelRef(name, withheld=message), [Failure(reason, message)]


def _for_models(overrides: Sequence[Override]) -> Iterator[tuple[str, Override]]:
    for index, override in enumerate(overrides):
        if override.resource_type == "model":
            yield f"overrides[{index}]", override


def _parameter(header: OverrideHeader) -> str:
    source = header.value.value_from
    return str((source.query_parameter_ref or {}).get("name") or "") if source else ""


def check_unmatched(
    overrides: Sequence[Override], model: ResolvedModel, reference: config.ModelRef
) -> None:
    """An override that was to replace the Model's key must not leave that key in use."""
    replaced = {name.lower() for name in (*reference.headers, *reference.query_headers)}
    owner = config.ServerConfig("", secret_headers=model.entry.secret_headers)
    keys = {
        name.lower()
        for name, value in model.entry.headers.items()
        if credentials.is_credential(owner, name, value)
    }
    for field, override in _for_models(overrides):
        meant = {header.name.lower() for header in override.headers} & keys - replaced
        if meant and not override.label_selector.matches(model.labels):
            raise Unresolved(
                f"{field} sets {min(meant)} but does not select it, so the Model's own would be "
                "used; correct the labelSelector or the Model's labels"
            )


class _Resolution:
    """Reads one Model's settings. Its errors name the field, and never hold a value."""

    def __init__(self, resource: ModelResource, lookup: Lookup) -> None:
        self._resource, self._lookup = resource, lookup
        self._namespace, self._provider = resource.metadata.namespace, resource.spec.chosen
        self._settings: OpenAI | Bedrock = getattr(resource.spec.config, self._provider)
        self._field = f"config.{self._provider}"

    def entry(self) -> config.Model:
        settings, spec = self._settings, self._resource.spec
        sent, secret_headers = self._headers()
        properties = self._properties()
        secret = {name for name, each in settings.properties.items() if _is_secret(each)}
        version = settings.api_version if isinstance(settings, Azure) else None
        return config.Model(
            self._resource.metadata.name,
            self._provider,
            model=self._model(),
            url=self._url(),
            secret_url=_is_secret(settings.base_url),
            headers=sent,
            secret_headers=secret_headers,
            ca=resolve.authority(spec.pillion.tls.ca, self._namespace, self._lookup),
            api_version=self._read(f"{self._field}.apiVersion", version),
            properties={name: value for name, value in properties.items() if name not in secret},
            secret_properties={name: value for name, value in properties.items() if name in secret},
        )

    def _read(self, field: str, setting: Setting | None) -> str:
        if setting is None or setting.value_from is None:
            return ((setting and setting.value) or "").strip()
        try:
            return values.read(setting.value_from, self._namespace, self._lookup) or ""
        except Unresolved as error:
            raise Unresolved(f"{field}: {error}") from None

    def _model(self) -> str:
        arn = self._settings.model_arn if isinstance(self._settings, Bedrock) else None
        name = self._read(f"{self._field}.modelArn", arn)
        name = name or self._read("model", self._resource.spec.model)
        if not (name.strip(".") and name.isprintable() and len(name) <= _MAX_MODEL_LENGTH):
            raise Unresolved(
                f"model: it must be one line of 1 to {_MAX_MODEL_LENGTH} characters that names a "
                "model"
            )
        return name

    def _url(self) -> str:
        settings = self._settings
        if settings.base_url is None:
            assert isinstance(settings, Bedrock)
            region = self._read(f"{self._field}.region", settings.region).lower()
            if not re.fullmatch(r"[a-z0-9-]{1,63}", region):
                raise Unresolved(f"{self._field}.region: it must be a region such as us-east-1")
            return f"https://bedrock-runtime.{region}.amazonaws.com"
        try:
            url = resolve.url_of(
                settings.base_url, self._namespace, self._lookup, "https://llm.example.com/v1"
            )
            if "@" in urlsplit(url).netloc:
                raise Unresolved("it holds a user or password; send those as a header")
        except Unresolved as error:
            raise Unresolved(f"{self._field}.baseUrl: {error}") from None
        return url

    def _headers(self) -> tuple[dict[str, str], tuple[str, ...]]:
        """The headers of each request, and the names of those that are secret."""
        settings, own = self._settings, {}
        name, scheme = _KEY_HEADERS.get(self._provider, _BEARER)
        if key := self._key():
            own[name] = scheme + key
        written_version = settings.version if isinstance(settings, Anthropic) else None
        if version := self._read(f"{self._field}.version", written_version):
            own["anthropic-version"] = version
        for header, value in own.items():
            if problem := headers.problem(header, value):
                field = "apiKey" if header == name else "version"
                raise Unresolved(f"{self._field}.{field}: {problem}")
        written = () if isinstance(settings, Bedrock) else settings.headers
        try:
            sent = headers.merge(own, resolve.header_values(written, self._namespace, self._lookup))
        except Unresolved as error:
            raise Unresolved(f"{self._field}.headers: {error}") from None
        return sent, tuple(sorted({name, *resolve.secret_names(written, sent)}))

    def _key(self) -> str:
        settings, field, source = self._settings, f"{self._field}.apiKey", self._settings.api_key
        if isinstance(settings, Azure) and settings.auth:
            if settings.auth.api_key is None:
                way = "managedIdentity" if settings.auth.managed_identity else "workloadIdentity"
                raise _Unsupported(
                    f"{self._field}.auth.{way}: Pillion cannot sign in to Azure; set auth.apiKey"
                )
            field, source = f"{self._field}.auth.apiKey", settings.auth.api_key
        key = self._read(field, source)
        if isinstance(settings, Bedrock) and not key:
            way = "access keys" if settings.access_key_id else "the pod's AWS identity"
            raise _Unsupported(
                f"{self._field}: Pillion cannot sign requests with {way}; "
                "set apiKey to a Bedrock API key"
            )
        return key

    def _properties(self) -> dict[str, Any]:
        settings: Keyed = self._settings
        texts = {
            name: self._read(f"{self._field}.properties.{visible(name, limit=80)}", setting)
            for name, setting in settings.properties.items()
            if self._provider in ("openai", "azure") or name in _ANTHROPIC_PROPERTIES
        }
        if isinstance(settings, Bedrock):
            plain = {"temperature": settings.temperature, "max_tokens": settings.max_tokens}
            texts |= {name: str(value) for name, value in plain.items() if value is not None}
        return {name: _typed(name, text) for name, text in texts.items() if text}


def _typed(name: str, text: str) -> Any:
    """A manifest writes every property as a string, and the APIs want numbers and lists."""
    # Deep nesting would keep a sidecar from reading the whole config.
    if name in _TEXT_PROPERTIES or text.count("[") + text.count("{") > 64:
        return text
    try:
        return msgspec.json.decode(text.lower() if text.lower() in ("true", "false") else text)
    except (msgspec.DecodeError, UnicodeError):
        return text


def _is_secret(written: Setting | Address | None) -> bool:
    return bool(written and written.value_from and written.value_from.secret_key_ref)
