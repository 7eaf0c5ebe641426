"""`pillion query -f`: resolves a Query as the controller does, and runs it as an executor does."""

import asyncio
import dataclasses
import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from typing import NoReturn

import msgspec

from pillion_cli.files.clients.convert import Server
from pillion_cli.files.manifests import Manifest
from pillion_cli.files.query_request import Request
from pillion_cli.local import approvers, bridges, foreground, local_proxy, stdio_servers
from pillion_controller.queries import plan as plans
from pillion_controller.render import tools
from pillion_controller.render.offline import Rendered
from pillion_core import conventions, executor_api, query_api
from pillion_core.client.probe import probe
from pillion_core.config import ServerConfig
from pillion_core.errors import PillionError
from pillion_core.server_errors import ServerError
from pillion_core.text import visible
from pillion_kube.resources.agent import Agent
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import AGENT, QUERY, TOOL, Json
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.parts import duration
from pillion_kube.resources.query import Query, Target
from pillion_runtime.proxy.executor import binding

_LOG_LEVEL = "warning"


def run(files: Sequence[str], namespace: str | None, request: Request) -> NoReturn:
    """Prints the steps and the answer, and exits with the run's status."""
    objects, entries = stdio_servers.read(files, None)
    local = stdio_servers.plan_of(objects, entries, namespace, None, os.environ)
    namespace = local.rendered.namespace
    original = _original(objects, namespace, request.name) if request.type == "query" else None
    query = Query.parse(request.body(namespace, original))
    local, plan = resolve(query, local, objects, entries)
    foreground.exit_like(_execute(local, plan, duration.seconds(query.spec.timeout)))


def resolve(
    query: Query, local: stdio_servers.Plan, objects: list[Manifest], entries: list[Server]
) -> tuple[stdio_servers.Plan, query_api.Plan]:
    """The files with the Tools that the Query needs, and its plan. `local` is the files' own."""
    namespace = local.rendered.namespace
    try:
        plans.check(query.spec)
        target = _target(query, local.rendered)
        if found := _discovered(local, _missing_tools(target, local.rendered)):
            local = stdio_servers.plan_of(objects + found, entries, namespace, None, os.environ)
        plan = plans.resolve(query, target, local.rendered.rendering, local.rendered.lookup)
    except Unresolved as error:
        raise PillionError(f"the Query cannot run: {error}") from None
    return local, plan


def _original(objects: list[Manifest], namespace: str, name: str) -> Json:
    queries = {
        each.name: each
        for each in objects
        if (each.kind, each.group) == (QUERY.name, conventions.GROUP)
        and each.namespace in ("", namespace)
    }
    if name not in queries:
        others = visible(", ".join(queries), limit=300) or "none"
        raise PillionError(f"the files hold no Query {name!r} (they have: {others})")
    try:
        return {"spec": Query.parse(queries[name].body).spec.to_json()}
    except InvalidError as error:
        raise PillionError(f"{queries[name]}: {error}") from None


def _target(query: Query, files: Rendered) -> Target:
    matches = (
        plans.first_match(query.spec, type, files.lookup.all(kind, files.namespace))
        for type, kind in plans.KINDS.items()
    )
    if target := query.spec.target or next(filter(None, matches), None):
        return target
    raise Unresolved(plans.NO_MATCH)


def _missing_tools(target: Target, files: Rendered) -> set[str]:
    names = {target.name} if target.type == "tool" else set()
    if target.type == "agent" and (body := files.lookup.get(AGENT, files.namespace, target.name)):
        for entry in Agent.parse(body).spec.tools:
            names.add(str((entry.partial or {}).get("name") or entry.name))
    return {name for name in names if files.lookup.get(TOOL, files.namespace, name) is None}


def _discovered(local: stdio_servers.Plan, missing: Collection[str]) -> list[Manifest]:
    """On a cluster the controller makes these Tools from the servers' lists, so files lack them."""
    likely = [
        server.name
        for server in local.config.servers
        if not server.withheld and any(name.startswith(f"{server.name}-") for name in missing)
    ]
    with bridges.start(dataclasses.replace(local, chosen=likely), None, _LOG_LEVEL) as started:
        return [
            _tool(name, local.rendered.namespace, server.name, own)
            for server in started.servers
            if server.name in likely
            for own, name in tools.names(server.name, _listed(server), ()).items()
            if name in missing
        ]


def _listed(server: ServerConfig) -> list[str]:
    try:
        if server.withheld:
            raise ServerError(server.withheld)
        return [tool["name"] for tool in asyncio.run(probe(server))]
    except (ServerError, TimeoutError) as error:
        why = visible(str(error), limit=500) or "it did not answer in time"
        raise Unresolved(f"MCPServer {server.name} did not list its tools: {why}") from None


def _tool(name: str, namespace: str, server: str, own_name: str) -> Manifest:
    body = {
        "apiVersion": TOOL.api_version,
        "kind": TOOL.name,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"type": "mcp", "mcp": {"mcpServerRef": {"name": server}, "toolName": own_name}},
    }
    return Manifest(f"MCPServer {server}", body)


def _execute(local: stdio_servers.Plan, plan: query_api.Plan, seconds: float) -> int:
    """The agent is a process of its own, so that a question can take the terminal from it."""
    bound, agent = binding.bind(local.config, plan)
    attended, approvals = approvers.for_selection(bound, None, agent)
    flags = [f"--log-level={_LOG_LEVEL}", f"--agent={agent}"]
    with (
        bridges.start(dataclasses.replace(local, config=bound), agent, _LOG_LEVEL) as rendered,
        local_proxy.start(rendered, flags, approvals) as proxy,
        tempfile.TemporaryFile() as file,
    ):
        file.write(msgspec.json.encode(executor_api.Run("", "", plan.type, plan.input)))
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        own = {name: value for name, value in os.environ.items() if name not in local.withheld}
        own.pop(conventions.USER_VARIABLE, None)
        given = [f"--run-file=/dev/fd/{file.fileno()}", f"--run-timeout={seconds}"]
        command = [sys.executable, "-P", "-m", "pillion_cli", "agent", *given]
        return foreground.run(command, proxy.environment(own, None), attended)
