"""Reads Kubernetes objects from the files, folders and standard input that `-f` names.

A client's file, such as mcp.json, stands for the objects that `pillion import` makes of it.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pillion_cli.files import kube_yaml
from pillion_cli.files.clients import client_file, syntax
from pillion_cli.files.clients.client_file import ClientFile
from pillion_core.conventions import API_VERSION
from pillion_core.errors import PillionError
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_cli.files.clients.convert import Server

MAX_FILE_BYTES = 16 << 20
MAX_FILES = 10_000
SUFFIXES = (".yaml", ".yml", ".json")

# The kinds that commands act on. A misspelt one would pass for an unrelated kind.
_KINDS = {
    "v1": "ConfigMap List Namespace Pod PodTemplate ReplicationController Secret Service",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "batch/v1": "CronJob Job",
    API_VERSION: "Agent MCPServer Model Query Tool",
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
    help="Manifests or an mcp.json, a folder of them, or - for standard input. May be repeated.",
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
    loaded = []
    for item in read(paths):
        loaded += (
            [item] if isinstance(item, Manifest) else of_servers(servers(item, for_cluster=True))
        )
    return loaded


def read(paths: Iterable[str | Path]) -> list[Manifest | ClientFile]:
    """As `load`, but with clients' files left whole."""
    files = dict.fromkeys(file for path in paths for file in files_at(str(path)))
    return [item for file in files for item in _items(file)]


def servers(file: ClientFile, *, for_cluster: bool) -> "list[Server]":
    """What becomes of each entry. Warnings on the whole file go to stderr."""
    from pillion_cli.files.clients.convert import convert

    conversion = convert(file, file.surroundings(), for_cluster=for_cluster)
    for warning in conversion.warnings:
        click.echo(f"Warning: {warning}", err=True)
    return conversion.servers


def of_servers(chosen: "Sequence[Server]") -> list[Manifest]:
    """Their objects, unless one has a problem. Their warnings go to stderr."""
    if problems := [f"{each.label}: {each.problem}" for each in chosen if each.problem]:
        raise ManifestError("\n".join(problems))
    for server in chosen:
        for warning in server.warnings:
            click.echo(f"Warning: {server.label}: {warning}", err=True)
    return [Manifest(server.source, body) for server in chosen for body in server.objects]


def documents(path: str) -> list[Any]:
    """The documents of one file, whatever they hold. An empty one is None."""
    return _documents(path, _bytes(path))


def _bytes(path: str) -> bytes:
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ManifestError(f"{_source(path)}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ManifestError(f"{_source(path)}: it is larger than {MAX_FILE_BYTES >> 20} MiB")
    return data


def _documents(path: str, data: bytes) -> list[Any]:
    try:
        return kube_yaml.loads(data)
    except kube_yaml.DocumentError as error:
        raise ManifestError(f"{_source(path)}: {error}") from None


def read_client_file(path: str) -> ClientFile:
    """A file that must be a client's."""
    if found := _client_file(path, _bytes(path), expected=True):
        return found
    raise ManifestError(
        f"{_source(path)}: it has no mcpServers, servers or [mcp_servers.NAME], and is no "
        "registry's server.json; manifests need no import"
    )


def _client_file(path: str, data: bytes, expected: bool = False) -> ClientFile | None:
    place = None if path == "-" else Path(os.path.abspath(path))
    try:
        return client_file.parse(_source(path), place, data, expected)
    except syntax.SyntaxProblem as error:
        raise ManifestError(f"{_source(path)}: {error}") from None


def _source(path: str) -> str:
    return "standard input" if path == "-" else visible(path)


def is_read(file: Path) -> bool:
    """Whether a folder's entry is one of the files that `-f` takes from it."""
    return file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and not file.is_dir()


def files_at(path: str) -> list[str]:
    if not path:
        raise ManifestError("-f needs a file, a folder or -")
    try:
        if path == "-" or not Path(path).is_dir():
            return [str(Path(path))]
        files = sorted(map(str, filter(is_read, Path(path).iterdir())))
    except OSError as error:
        raise ManifestError(f"{_source(path)}: {error.strerror}") from None
    if not files:
        raise ManifestError(f"{_source(path)}: the folder has no .yaml, .yml or .json file")
    if len(files) > MAX_FILES:
        raise ManifestError(f"{_source(path)}: the folder has more than {MAX_FILES:,} files")
    return files


def _items(path: str) -> Iterator[Manifest | ClientFile]:
    data = _bytes(path)
    if found := _client_file(path, data):
        yield found
        return
    for number, document in enumerate(_documents(path, data), 1):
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
