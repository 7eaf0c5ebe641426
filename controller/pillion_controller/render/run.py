"""What a stdio server is started with, and where sidecars find it once it runs."""

import base64

import msgspec

from pillion_controller.render import values
from pillion_core import runner
from pillion_kube.resources.kinds import CONFIG_MAP, MCP_SERVER, NAMESPACE, SECRET, SERVICE, Json
from pillion_kube.resources.lookup import Lookup, Unresolved, secret
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts import run as runs
from pillion_kube.resources.parts.run import Run
from pillion_kube.resources.parts.values import KeySource

# The key of the server's Secret that holds the bridge's own key.
KEY = "key"
_OWN_FOLDER = "/pillion"


class NotRunning(Unresolved):
    """The server's spec is sound, but there is nothing to call. `reason` is for its status."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def variables(run: Run, namespace: str, lookup: Lookup) -> dict[str, str]:
    """The server's environment, with each $(NAME) filled in as the kubelet would."""
    env: dict[str, str] = {}
    for variable in run.env:
        try:
            if variable.value_from is None:
                env[variable.name] = runs.expand(variable.value or "", env)
            elif (value := _variable(variable.value_from, namespace, lookup)) is not None:
                env[variable.name] = value
        except Unresolved as error:
            raise Unresolved(f"pillion.run.env {variable.name}: {error}") from None
    return env


def launch(server: MCPServer, run: Run, lookup: Lookup) -> runner.Launch:
    """The server's settings. Raises Unresolved, whose message holds no Secret's value."""
    env = variables(run, server.metadata.namespace, lookup)
    return runner.Launch(
        npm=run.npm,
        pypi=run.pypi and runs.requirement(run.pypi),
        command=tuple(runs.expand_all(run.command, env)),
        args=tuple(runs.expand_all(run.args, env)),
        env=env,
        secret_names=tuple(sorted(run.secret_names & env.keys())),
        shared=server.spec.pillion.sessions == "shared",
    )


def mounted(server: MCPServer, run: Run, lookup: Lookup) -> bytes:
    """The contents of the Secrets and ConfigMaps that the server mounts. Raises Unresolved."""
    namespace, contents = server.metadata.namespace, []
    for volume in run.volumes:
        try:
            if f"{volume.mount_path}/".startswith(f"{_OWN_FOLDER}/"):
                raise Unresolved(f"{_OWN_FOLDER} holds Pillion's own files; choose another path")
            if volume.secret:
                kind, name = SECRET, volume.secret.secret_name
                _check_not_generated(name)
                found = secret(lookup, namespace, name)
            elif volume.config_map:
                kind, name = CONFIG_MAP, volume.config_map.name
                found = lookup.get(kind, namespace, name)
            else:
                continue
            if found is None:
                raise Unresolved(f'{kind.name} "{name}" is not in namespace {namespace}; create it')
        except Unresolved as error:
            raise Unresolved(f"pillion.run.volumes {volume.mount_path}: {error}") from None
        contents.append((found.get("data"), found.get("binaryData")))
    return msgspec.json.encode(contents, order="deterministic")


def check_placeable(server: MCPServer, run: Run, lookup: Lookup) -> None:
    """Raises NotRunning unless a cluster may start the server."""
    namespace = server.metadata.namespace
    if not run.sources:
        raise NotRunning(
            "NothingToRun",
            "a command with no package or image runs only under `pillion run`; "
            "set npm, pypi or image in spec.pillion.run",
        )
    if run.placement == "pod":
        return
    labels = (lookup.get(NAMESPACE, "", namespace) or {}).get("metadata", {}).get("labels") or {}
    if labels.get(runner.RUN_LABEL) != "enabled":
        raise NotRunning(
            "NamespaceNotLabelled",
            "Pillion starts servers only in a namespace that allows it; run: "
            f"kubectl label --overwrite namespace {namespace} {runner.RUN_LABEL}=enabled",
        )


def address(server: MCPServer, run: Run) -> str:
    if run.placement == "pod":
        # The sidecar connects to a Unix socket, and takes only the path and the Host from this.
        return "http://localhost/mcp"
    namespace, name = server.key
    return f"http://{runner.object_name(name)}.{namespace}.svc:{runner.PORT}/mcp"


def headers(server: MCPServer, run: Run, lookup: Lookup) -> dict[str, str]:
    """What to call the server with. Raises Unresolved if it is not to be called."""
    launch(server, run, lookup)
    mounted(server, run, lookup)
    check_placeable(server, run, lookup)
    if run.placement == "pod":
        return {}
    place = server.metadata.namespace, runner.object_name(server.metadata.name)
    service, key = lookup.get(SERVICE, *place), stored_key(lookup.get(SECRET, *place), server)
    # Somebody else's Service of that name must get neither the key nor the agents' calls.
    if not (key and service and owner_uid(service, server.metadata.name) == server.metadata.uid):
        raise NotRunning("Starting", "the controller has not started it; see its status")
    return {"Authorization": f"Bearer {key}"}


def stored_key(stored: Json | None, server: MCPServer) -> str | None:
    """The key in the server's own Secret, if it is one that the controller could have made."""
    if stored is None or owner_uid(stored, server.metadata.name) != server.metadata.uid:
        return None
    key = base64.b64decode((stored.get("data") or {}).get(KEY, ""))
    return key.decode() if len(key) >= 32 and key.isalnum() else None


def owner_uid(body: Json, server: str) -> str | None:
    """The uid of the MCPServer of that name for which the controller made the object, if it did."""
    metadata = body["metadata"]
    if (metadata.get("labels") or {}).get(runner.SERVER_LABEL) != runner.short_name(server):
        return None
    for owner in metadata.get("ownerReferences") or ():
        if (owner["kind"], owner["name"]) == (MCP_SERVER.name, server):
            return str(owner["uid"])
    return None


def _variable(source: KeySource, namespace: str, lookup: Lookup) -> str | None:
    if source.secret_key_ref:
        _check_not_generated(source.secret_key_ref.name)
    value = values.read(source, namespace, lookup)
    if value and "\0" in value:
        raise Unresolved(f"{values.describe(source)} holds a NUL character")
    return value


def _check_not_generated(name: str) -> None:
    if name.startswith(runner.PREFIX):
        raise Unresolved(f'Secret "{name}" is one that Pillion generates; use another Secret')
