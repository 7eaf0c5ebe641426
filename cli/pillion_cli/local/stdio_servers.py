"""Renders files for this machine: the proxy's config, and the commands of its stdio servers."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pillion_cli.files import manifests
from pillion_cli.files.clients.convert import Server, choose
from pillion_cli.files.clients.variables import is_general
from pillion_cli.files.manifests import Manifest, ManifestError
from pillion_controller.render import run as runs
from pillion_controller.render.offline import Rendered, render_manifests
from pillion_core import config
from pillion_core.conventions import API_VERSION
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.run import Run, command_line, expand_all

# How this machine reaches the network, its packages, Docker and the screen. Servers get these too.
_MACHINE_SETTING = re.compile(
    r"(https?|no|all)_proxy|ssl_cert_(file|dir)|node_extra_ca_certs|requests_ca_bundle"
    r"|npm_config_(registry|cache|prefix|offline|userconfig)|docker_(host|context|config)"
    r"|uv_(default_index|index|index_url|extra_index_url|cache_dir|native_tls|offline)"
    r"|xdg_\w+|(wayland_)?display",
    re.IGNORECASE,
)


@dataclass(frozen=True, repr=False)
class StdioServer:
    """A server's command, with its variables filled in."""

    label: str
    words: list[str]
    variables: dict[str, str]
    # The names of the variables that came from a Secret.
    secret_names: frozenset[str]
    cwd: Path | None


@dataclass(frozen=True)
class Plan:
    """What the files ask for. The config's stdio servers have no real address yet."""

    config: config.Config
    stdio: dict[str, StdioServer]
    # The chosen servers by their valid names, or None for all.
    chosen: list[str] | None
    # The caller's variables that belong to servers.
    withheld: frozenset[str]
    warnings: list[str]
    rendered: Rendered


def plan(
    files: Iterable[str],
    namespace: str | None,
    chosen: Collection[str] | None,
    environment: Mapping[str, str],
) -> Plan:
    return plan_of(*read(files, chosen), namespace, chosen, environment)


def plan_of(
    objects: list[Manifest],
    entries: list[Server],
    namespace: str | None,
    chosen: Collection[str] | None,
    environment: Mapping[str, str],
) -> Plan:
    folders = {(entry.source, entry.name): entry.cwd for entry in entries}
    written: dict[str, tuple[Manifest, Run]] = {}
    rendered = render_manifests([_with_address(each, written) for each in objects], namespace)
    stdio, warnings = {}, list(rendered.warnings)
    for server in rendered.config.servers:
        if server.url not in written:
            continue
        manifest, run = written[server.url]
        folder = folders.get((manifest.source, manifest.name))
        owner = server.source.partition("/")[0]
        stdio[server.name] = _resolved(manifest, run, owner, rendered.lookup, folder)
        if run.volumes:
            warnings.append(f"{manifest}: its volumes are mounted only on a cluster")
    # A value that is written in a file is as much the server's if the caller has it too.
    same = {
        name
        for server in stdio.values()
        for name, value in server.variables.items()
        if environment.get(name) == value
    }
    names = same.union(*(entry.taken for entry in entries))
    withheld = {n for n in names if not (is_general(n) or _MACHINE_SETTING.fullmatch(n))}
    renamed = {entry.written_name: entry.name for entry in entries}
    valid = None if chosen is None else list(dict.fromkeys(renamed.get(n, n) for n in chosen))
    return Plan(rendered.config, stdio, valid, frozenset(withheld), warnings, rendered)


def machine_settings(environment: Mapping[str, str]) -> list[str]:
    return [name for name in environment if _MACHINE_SETTING.fullmatch(name)]


def read(
    files: Iterable[str], chosen: Collection[str] | None
) -> tuple[list[Manifest], list[Server]]:
    """The objects, and every entry of the clients' files. One that is not chosen may be broken."""
    objects: list[Manifest] = []
    entries: list[Server] = []
    for item in manifests.read(files):
        if isinstance(item, Manifest):
            objects.append(item)
            continue
        servers = manifests.servers(item, for_cluster=False)
        wanted = {each.name for each in (servers if chosen is None else choose(servers, chosen))}
        objects += manifests.of_servers(
            [s if s.name in wanted else replace(s, problem=None, warnings=[]) for s in servers]
        )
        entries += servers
    return objects, entries


def _with_address(manifest: Manifest, written: dict[str, tuple[Manifest, Run]]) -> Manifest:
    """An MCPServer with `run` as one with a stand-in address, which is recorded in `written`.

    It then gets every check and rule that any other server gets.
    """
    if (manifest.kind, manifest.body["apiVersion"]) != ("MCPServer", API_VERSION):
        return manifest
    try:
        run = MCPServer.parse(manifest.body).spec.pillion.run
    except InvalidError:
        # Rendering reports it, together with every other broken object.
        return manifest
    if run is None:
        return manifest
    # Two files may hold the same server, and only a difference between them is an error.
    identity = json.dumps([manifest.name, run.to_json()], sort_keys=True).encode()
    url = f"http://stdio.invalid/{hashlib.sha256(identity).hexdigest()}"
    written.setdefault(url, (manifest, run))
    spec = manifest.body["spec"]
    spec = spec | {"address": {"value": url}, "pillion": spec["pillion"] | {"run": None}}
    return Manifest(manifest.source, manifest.body | {"spec": spec})


def _resolved(
    manifest: Manifest, run: Run, namespace: str, lookup: Lookup, cwd: Path | None
) -> StdioServer:
    try:
        variables = runs.variables(run, namespace, lookup)
    except Unresolved as error:
        raise ManifestError(f"{manifest}: {error}") from None
    secret = run.secret_names
    words = expand_all(command_line(run), variables)
    if run.image:
        # The container's PATH or HOME must not become those of the docker command itself.
        plain = {name: variables.pop(name) for name in list(variables) if is_general(name)}
        options = [f"--env={name}" for name in variables]
        options += [f"--env={name}={value}" for name, value in plain.items()]
        options += [f"--entrypoint={words.pop(0)}"] if run.command else []
        words = ["docker", "run", "--interactive", "--rm", *options, run.image, *words]
    return StdioServer(str(manifest), words, variables, frozenset(secret & variables.keys()), cwd)
