"""Reads Kubernetes objects from the files, folders and standard input that `-f` names."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from pillion_cli.files import kube_yaml
from pillion_core.conventions import API_VERSION
from pillion_core.errors import PillionError
from pillion_core.text import visible

MAX_FILE_BYTES = 16 << 20
MAX_FILES = 10_000
SUFFIXES = (".yaml", ".yml", ".json")

# The kinds that commands act on. A misspelt one would pass for an unrelated kind.
_KINDS = {
    "v1": "ConfigMap List Namespace Pod PodTemplate ReplicationController Secret Service",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "batch/v1": "CronJob Job",
    API_VERSION: "Agent MCPServer Tool",
}
_SPELLINGS = {
    kind.lower(): (kind, version) for version, kinds in _KINDS.items() for kind in kinds.split()
}
_GROUPS = {version.rpartition("/")[0] for version in _KINDS}

# Gives the command a `files` argument, for `load`.
files_option = click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    required=True,
    metavar="FILE",
    help="A YAML or JSON file, a folder of them, or - for standard input. May be repeated.",
)


class ManifestError(PillionError):
    """A file cannot be read, or holds something other than Kubernetes objects."""


@dataclass(frozen=True)
class Manifest:
    """One object. Its `apiVersion` and `kind` are text, as are its name and namespace if set."""

    source: str
    body: dict[str, Any] = field(repr=False)

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def group(self) -> str:
        return str(self.body["apiVersion"]).rpartition("/")[0]

    @property
    def name(self) -> str:
        return self._metadata("name")

    @property
    def namespace(self) -> str:
        return self._metadata("namespace")

    def __str__(self) -> str:
        """How an error starts: `agents.yaml: Deployment team-a/writer`."""
        path = "/".join(filter(None, [self.namespace, self.name or self._metadata("generateName")]))
        return f"{self.source}: {visible(f'{self.kind} {path}'.strip(), limit=400)}"

    def _metadata(self, key: str) -> str:
        return str((self.body.get("metadata") or {}).get(key) or "")


def load(paths: Iterable[str | Path]) -> list[Manifest]:
    """Every object in order, with empty documents dropped and Lists opened."""
    files = dict.fromkeys(file for path in paths for file in _files(str(path)))
    return [manifest for file in files for manifest in _manifests(file)]


def documents(path: str) -> list[Any]:
    """The documents of one file, whatever they hold. An empty one is None."""
    try:
        with click.open_file(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) <= MAX_FILE_BYTES:
            return kube_yaml.loads(data)
        problem = f"it is larger than {MAX_FILE_BYTES >> 20} MiB"
    except OSError as error:
        problem = str(error.strerror)
    except kube_yaml.DocumentError as error:
        problem = str(error)
    raise ManifestError(f"{_source(path)}: {problem}")


def _source(path: str) -> str:
    return "standard input" if path == "-" else visible(path)


def _files(path: str) -> list[str]:
    if not path:
        raise ManifestError("-f needs a file, a folder or -")
    try:
        if path == "-" or not Path(path).is_dir():
            return [str(Path(path))]
        files = sorted(
            str(file)
            for file in Path(path).iterdir()
            if file.suffix.lower() in SUFFIXES
            and not file.name.startswith(".")
            and not file.is_dir()
        )
    except OSError as error:
        raise ManifestError(f"{_source(path)}: {error.strerror}") from None
    if not files:
        raise ManifestError(f"{_source(path)}: the folder has no .yaml, .yml or .json file")
    if len(files) > MAX_FILES:
        raise ManifestError(f"{_source(path)}: the folder has more than {MAX_FILES:,} files")
    return files


def _manifests(path: str) -> Iterator[Manifest]:
    for number, document in enumerate(documents(path), 1):
        if document is not None and document != {}:
            yield from _objects(document, _source(path), f"document {number}")


def _objects(body: Any, source: str, place: str) -> Iterator[Manifest]:
    if problem := _problem(body):
        raise ManifestError(f"{source}: {place}: {problem}")
    manifest = Manifest(source, body)
    _check_spelling(manifest)
    kind = manifest.kind
    if kind != "List" and not (kind.endswith("List") and "items" in body):
        yield manifest
        return
    items = body.get("items") or []
    if not isinstance(items, list):
        raise ManifestError(f"{source}: {place}: items must be a list")
    # The API leaves these two out of the items of a PodList and its like.
    implied = {"apiVersion": body["apiVersion"], "kind": kind[:-4]} if kind != "List" else {}
    for index, item in enumerate(items):
        whole = implied | item if isinstance(item, dict) else item
        yield from _objects(whole, source, f"{place}: items[{index}]")


def _check_spelling(manifest: Manifest) -> None:
    # Other projects have Agents, Jobs and Services too, in groups of their own.
    if manifest.group.strip().lower() not in _GROUPS:
        return
    letters = re.sub(r"\W", "", unicodedata.normalize("NFKC", manifest.kind)).lower()
    written = manifest.kind, manifest.body["apiVersion"]
    kind, version = _SPELLINGS.get(letters, written)
    if (kind, version) != written:
        raise ManifestError(f"{manifest}: write kind: {kind} and apiVersion: {version}")


def _problem(body: Any) -> str | None:
    if not isinstance(body, dict):
        return "expected a Kubernetes object, which is a mapping with apiVersion and kind"
    for key in ("apiVersion", "kind"):
        if not (body.get(key) and isinstance(body[key], str)):
            return f"{key} is missing or is not text"
    metadata = body.get("metadata") or {}
    if not isinstance(metadata, dict):
        return "metadata must be a mapping"
    for key in ("name", "generateName", "namespace"):
        if not isinstance(metadata.get(key), str | None):
            return f"metadata.{key} must be text; put it in quotes"
    return None
