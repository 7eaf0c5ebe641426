"""What the controller would write into each object's status, from its own rendering."""

import re
from collections.abc import Iterator

from pillion_cli.checks import queries, wording
from pillion_cli.checks.files.reading import PAGES
from pillion_cli.checks.findings import Note, Result, failure, ok, some, unknown
from pillion_cli.checks.setup import Setup
from pillion_controller.queries import plan
from pillion_controller.render import (
    agents,
    identity,
    models,
    namespaces,
    resolve,
    rules,
    tool_status,
)
from pillion_controller.render import run as runs
from pillion_core.conventions import IMPORT_ANNOTATION
from pillion_kube.resources.agent import Agent
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.kinds import AGENT, MCP_SERVER, MODEL, NAMESPACE, QUERY, TOOL, Kind
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.query import FINAL_PHASES, Query

# How a message of rendering starts, and the field that it is then about.
_STARTS = {
    "header ": "headers",
    "tls.ca": "pillion.tls.ca",
    "pillion.run": "pillion.run",
    "parameter ": "parameters",
    "body parameter ": "http.bodyParameters",
}
_FIELD = re.compile(r"spec(\.\w+|\[\d+\])+")
_OVERRIDE = re.compile(r"overrides\[\d+\]")


def of_config(setup: Setup) -> Iterator[Note]:
    subject = setup.objects.subject(NAMESPACE, "", setup.name)
    for problem in setup.rendering.import_problems:
        found = wording.note("failure", problem, "correct it; see docs/mcpserver.md")
        yield found.about(subject, f"metadata.annotations[{IMPORT_ANNOTATION}]")
    if withheld := namespaces.fit(setup.config)[1]:
        message = f"its config is over 1 MiB, so {some(it.name for it in withheld)} are withheld"
        yield failure(message, "see docs/controller.md").about(subject, "metadata")


def of_servers(setup: Setup, for_cluster: bool) -> Iterator[Note]:
    for server in setup.servers:
        name = server.metadata.name
        subject = setup.subject(MCP_SERVER, name)
        for problem in rules.of(server.spec.pillion.tools).problems:
            yield _note(setup, MCP_SERVER, name, problem)
        try:
            entry = resolve.server(server, setup.objects)
            platform = identity.Platform() if for_cluster else identity.NO_CLUSTER
            identity.for_pods(entry, server, platform)
        except runs.NotRunning as error:
            if for_cluster:
                yield wording.note("failure", str(error), "").about(subject, "spec.pillion.run")
        except identity.Withheld as error:
            # The controller discovers what the spec leaves open, which files cannot do.
            if not error.may_follow_from_fault:
                found = wording.note("failure", str(error), "see docs/oauth-modes.md")
                yield found.about(subject, "spec.pillion.oauth")
        except Unresolved as error:
            yield _note(setup, MCP_SERVER, name, str(error))


def of_tools(setup: Setup) -> Iterator[Note]:
    for tool in setup.own_tools:
        name, status = tool["metadata"]["name"], tool_status.of(tool, setup.objects)
        if not status.message:
            continue
        result: Result = "warning" if status.state in ("Ready", "Unsupported") else "failure"
        found = _note(setup, TOOL, name, status.message, result)
        if status.state.startswith("Server"):
            server = tool["spec"]["mcp"]["mcpServerRef"]["name"]
            fix = f"{found.fix}{setup.hint(MCP_SERVER.name, server)}"
            found = found._replace(field="spec.mcp.mcpServerRef", fix=fix)
        elif status.state == "Unsupported":
            found = found._replace(field="spec.type")
        yield found


def of_models(setup: Setup) -> Iterator[Note]:
    for model in setup.rendering.models:
        if model.failure:
            yield _note(setup, MODEL, model.entry.name, model.failure.message)


def of_agents(setup: Setup) -> Iterator[Note]:
    for agent, resolved in setup.agents:
        for each in resolved.failures:
            yield _of_agent(setup, agent, each)


def of_queries(setup: Setup, with_targets: bool) -> Iterator[Note]:
    for query in setup.objects.parsed(QUERY, setup.name, Query):
        name = query.metadata.name
        try:
            if query.phase not in FINAL_PHASES:
                plan.check(query.spec)
                yield from _of_query(setup, query) if with_targets else ()
        except Unresolved as error:
            found = _note(setup, QUERY, name, str(error))
            yield found._replace(field="spec.target") if found.field == "spec" else found


def summary(setup: Setup) -> Iterator[Note]:
    """What was read, and what no file can show."""
    counts = ((kind, len(setup.objects.real(kind, setup.name))) for kind in PAGES)
    if read := [f"{kind.name}: {count}" for kind, count in counts if count]:
        unlisted = [
            s.metadata.name for s in setup.servers if setup.listing(s.metadata.name) is None
        ]
        rest = f"; only a cluster shows the tools of {some(unlisted)}" if unlisted else ""
        yield ok(f"read {', '.join(read)}{rest}")


def _of_query(setup: Setup, query: Query) -> Iterator[Note]:
    if (target := queries.target_of(setup, query)) is None:
        raise Unresolved(plan.NO_MATCH)
    kind, objects = plan.KINDS[target.type], setup.objects
    if not objects.get(kind, setup.name, target.name):
        known = [body["metadata"]["name"] for body in objects.all(kind, setup.name)]
        yield failure(
            f'there is no {kind.name} "{target.name}" in namespace {setup.name}',
            wording.choose(target.name, known, "create it") + setup.hint(kind.name, target.name),
        ).about(setup.subject(QUERY, query.metadata.name), "spec.target.name")
    elif not objects.is_stand_in(kind, setup.name, target.name):
        plan.resolve(query, target, setup.rendering, objects)


def _of_agent(setup: Setup, agent: Agent, problem: Failure) -> Note:
    found = _note(setup, AGENT, agent.metadata.name, problem.message)
    if problem.reason == agents.OVERRIDE_UNMATCHED and any(map(setup.is_unseen, setup.keys)):
        message = "it selects none of the servers in the files, and the others' labels are unknown"
        found = unknown(message, "add their files")._replace(object=found.object, field=found.field)
    if problem.reason in (models.NOT_FOUND, models.WITHHELD):
        name = str((agent.spec.model_ref or {}).get("name") or models.DEFAULT_NAME)
        hint = setup.hint(MODEL.name, name) if problem.reason == models.NOT_FOUND else ""
        return found._replace(field="spec.modelRef", fix=f"{found.fix}{hint}")
    for index, entry in enumerate(agent.spec.tools):
        name = str((entry.partial or {}).get("name") or entry.name).strip()
        if problem.message.startswith(f'Tool "{name}"'):
            if problem.reason == agents.TOOL_NOT_FOUND:
                known = [tool["metadata"]["name"] for tool in setup.objects.all(TOOL, setup.name)]
                fix = wording.choose(name, known, "create it")
                fix += "; a server's own are named SERVER-TOOL, in lower case with - for _"
                found = found._replace(fix=fix + setup.hint(TOOL.name, name))
            return found._replace(field=f"spec.tools[{index}]")
    return found


def _note(setup: Setup, kind: Kind, name: str, text: str, result: Result = "failure") -> Note:
    field, rest = _located(kind, text)
    found = wording.note(result, rest, f"correct it; see {PAGES[kind]}")
    return found.about(setup.subject(kind, name), field)


def _located(kind: Kind, text: str) -> tuple[str, str]:
    """The field that a message names, and the message without it if that is how it starts."""
    field, rest = wording.field_and_rest(text)
    for start, meant in _STARTS.items():
        if text.startswith(start):
            inside = "http." if kind is TOOL and meant == "headers" else ""
            return f"spec.{inside}{meant}", text
    if field:
        return field if field.startswith("spec.") else f"spec.{field}", rest
    if found := _OVERRIDE.search(text):
        return f"spec.{found[0]}", text
    named = _FIELD.search(text.rpartition("; ")[0] or text)
    return named[0] if named else "spec", text
