"""What a pod asks for with its `pillion.dev/*` annotations.

The default is every tool in the namespace, so an annotation that is ignored widens access.
Whatever looks meant for Pillion and is not understood is therefore refused.
"""

import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pillion_core import conventions, log, runner, workload
from pillion_core.mcp import names
from pillion_webhook.inject import resources
from pillion_webhook.inject.errors import RefusalError, quoted
from pillion_webhook.inject.pod import Metadata
from pillion_webhook.inject.settings import HIGHEST_PORT, LOWEST_PORT

DOMAIN = "pillion.dev"
MAX_VALUE_LENGTH = 16 << 10
MAX_RUN = 16
MAX_AUDIENCES = 16

_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_REFERENCE = re.compile(r"\$\([\w.-]+\)", re.ASCII)


@dataclass(frozen=True)
class Options:
    """A pod's annotations, parsed. None means that the annotation is absent."""

    servers: tuple[str, ...] | None = None
    agent: str | None = None
    agents: tuple[str, ...] | None = None
    models: tuple[str, ...] | None = None
    containers: tuple[str, ...] | None = None
    wait_for: tuple[str, ...] | None = None
    port: int | None = None
    admin_port: int | None = None
    log_level: str | None = None
    max_name_length: int | None = None
    cpu_request: str | None = None
    cpu_limit: str | None = None
    memory_request: str | None = None
    memory_limit: str | None = None
    run: tuple[str, ...] | None = None
    run_volumes: tuple[str, ...] | None = None
    run_memory: str | None = None
    tool_search: bool | None = None
    workload_audiences: tuple[str, ...] | None = None

    def resources(self) -> resources.Resources:
        sides = {
            "requests": {"cpu": self.cpu_request, "memory": self.memory_request},
            "limits": {"cpu": self.cpu_limit, "memory": self.memory_limit},
        }
        return {
            side: {name: value for name, value in values.items() if value}
            for side, values in sides.items()
        }

    def warnings(self) -> list[str]:
        return [
            f"annotation {DOMAIN}/{key} has a $(VARIABLE), which stays text and so selects nothing"
            for key, values in (
                ("servers", self.servers),
                ("agent", [self.agent or ""]),
                ("agents", self.agents),
                ("models", self.models),
            )
            if any(_REFERENCE.search(value) for value in values or ())
        ]


def _list(text: str) -> tuple[str, ...]:
    items = tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if not all(item.isprintable() for item in items):
        raise ValueError("must be names with commas between them")
    return items


def is_object_name(text: str) -> bool:
    return _OBJECT_NAME.fullmatch(_REFERENCE.sub("x", text)) is not None


def _object_name(kind: str, text: str) -> str:
    if not is_object_name(text):
        raise ValueError(
            f"has {quoted(text)}, which cannot be {kind}'s name "
            "(lower-case letters, digits, - and .)"
        )
    return text


def _servers(text: str) -> tuple[str, ...]:
    return tuple(_object_name("an MCPServer", name) for name in _list(text))


def _some_or_all(kind: str, text: str) -> tuple[str, ...]:
    if not (listed := _list(text)):
        raise ValueError("is empty; give names with commas between them, or * for all")
    return listed if listed == ("*",) else tuple(_object_name(kind, name) for name in listed)


def _run(text: str) -> tuple[str, ...]:
    if _REFERENCE.search(text):
        raise ValueError("has a $(VARIABLE), which cannot be filled in there")
    if len(servers := _servers(text)) > MAX_RUN:
        raise ValueError(f"names more than {MAX_RUN} servers; run the others as services")
    return servers


def _audiences(text: str) -> tuple[str, ...]:
    if len(audiences := _list(text)) > MAX_AUDIENCES:
        raise ValueError(f"names more than {MAX_AUDIENCES} audiences")
    for audience in audiences:
        if problem := workload.audience_problem(audience):
            raise ValueError(f"has the audience {quoted(audience)}, which {problem}")
    return audiences


def _switch(text: str) -> bool:
    if text.lower() not in ("enabled", "disabled"):
        raise ValueError(f"must be enabled or disabled, not {quoted(text)}")
    return text.lower() == "enabled"


def _number(lowest: int, highest: int, text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}", text) and lowest <= int(text) <= highest):
        raise ValueError(f"must be a whole number from {lowest} to {highest}")
    return int(text)


def _log_level(text: str) -> str:
    if text.lower() not in log.LEVELS:
        raise ValueError(f"must be one of {', '.join(log.LEVELS)}")
    return text.lower()


def _request(text: str) -> str:
    resources.amount(text)
    return text


def _limit(resource: str, text: str) -> str:
    resources.check_limit(resource, text)
    return text


_port = partial(_number, LOWEST_PORT, HIGHEST_PORT)
READERS: Mapping[str, Callable[[str], Any]] = {
    conventions.SERVERS_ANNOTATION: _servers,
    conventions.AGENT_ANNOTATION: partial(_object_name, "an Agent"),
    conventions.AGENTS_ANNOTATION: partial(_some_or_all, "an Agent"),
    conventions.MODELS_ANNOTATION: partial(_some_or_all, "a Model"),
    f"{DOMAIN}/containers": _list,
    f"{DOMAIN}/wait-for": _list,
    f"{DOMAIN}/proxy-port": _port,
    f"{DOMAIN}/proxy-admin-port": _port,
    f"{DOMAIN}/proxy-log-level": _log_level,
    f"{DOMAIN}/proxy-max-name-length": partial(_number, names.SHORTEST_LIMIT, names.LONGEST_LIMIT),
    f"{DOMAIN}/proxy-cpu-request": _request,
    f"{DOMAIN}/proxy-cpu-limit": partial(_limit, "cpu"),
    f"{DOMAIN}/proxy-memory-request": _request,
    f"{DOMAIN}/proxy-memory-limit": partial(_limit, "memory"),
    runner.RUN_ANNOTATION: _run,
    f"{runner.RUN_ANNOTATION}-volumes": _list,
    f"{runner.RUN_ANNOTATION}-memory": partial(_limit, "memory"),
    conventions.TOOL_SEARCH_ANNOTATION: _switch,
    workload.ANNOTATION: _audiences,
}
_ANNOTATIONS = (*READERS, conventions.CONFIG_REVISION_ANNOTATION)
_LABELS = (conventions.INJECT_LABEL, conventions.INJECTED_LABEL)
_NAMES = {key.partition("/")[2] for key in (*_ANNOTATIONS, *_LABELS)}


def read(metadata: Metadata) -> Options:
    _check_keys(metadata)
    if metadata.labels.get(conventions.INJECT_LABEL, "enabled") not in ("enabled", "disabled"):
        raise RefusalError(
            f"label {conventions.INJECT_LABEL} must be enabled or disabled on a pod, "
            f"not {quoted(metadata.labels[conventions.INJECT_LABEL])}"
        )
    values = {}
    for key in sorted(READERS.keys() & metadata.annotations.keys()):
        text = metadata.annotations[key].strip()
        field = key.partition("/")[2].removeprefix("proxy-").replace("-", "_")
        try:
            if len(text) > MAX_VALUE_LENGTH:
                raise ValueError(f"is longer than {MAX_VALUE_LENGTH} characters")
            values[field] = READERS[key](text)
        except ValueError as error:
            raise RefusalError(f"annotation {key} {error}") from None
    return Options(**values)


def is_meant_for_pillion(key: str) -> bool:
    """Whether a key is in Pillion's domain, or is one of its names in a mistyped domain."""
    domain, _, name = key.lower().partition("/")
    if domain == DOMAIN:
        return True
    return name in _NAMES and bool(difflib.get_close_matches(domain[:64], [DOMAIN], cutoff=0.7))


def _check_keys(metadata: Metadata) -> None:
    for key in metadata.annotations:
        if key in _LABELS:
            raise RefusalError(f"{key} is a label, not an annotation; move it to metadata.labels")
        if key == conventions.IMPORT_ANNOTATION:
            raise RefusalError(f"annotation {key} belongs on the namespace, not on a pod")
        _check_known("annotation", key, _ANNOTATIONS, (*READERS,))
    for key in metadata.labels:
        if key in READERS:
            raise RefusalError(
                f"{key} is an annotation, not a label; move it to metadata.annotations"
            )
        _check_known("label", key, _LABELS, (conventions.INJECT_LABEL,))


def _check_known(what: str, key: str, known: tuple[str, ...], offered: tuple[str, ...]) -> None:
    if key not in known and is_meant_for_pillion(key):
        nearest = difflib.get_close_matches(key.lower()[:100], offered, n=1, cutoff=0)[0]
        raise RefusalError(f"{what} {quoted(key)} is unknown; did you mean {nearest}?")
