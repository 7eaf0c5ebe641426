"""Finds the features that need the broker, where there is none or none is known of."""

from collections.abc import Iterator

from pillion_cli.checks.findings import Note, Subject, failure, unknown
from pillion_cli.checks.setup import Setup
from pillion_controller.render import broker_servers, narrowing, tools
from pillion_core.conventions import AGENTS_ANNOTATION, IMPORT_ANNOTATION
from pillion_kube.resources.kinds import AGENT, MCP_SERVER, NAMESPACE, QUERY, TOOL
from pillion_kube.resources.query import FINAL_PHASES, Query

_ENABLE = "set the chart's broker.enabled, then restart the pods"
_NOT_KNOWN = "pass --broker or --no-broker, or add the chart's output to the files"
_Use = tuple[Subject, str]


def approvals(setup: Setup) -> Iterator[Note]:
    yield from _lacking(setup, _gates(setup), "calls that need approval are refused", _ENABLE)


def queries(setup: Setup) -> Iterator[Note]:
    yield from _lacking(setup, _runs(setup), "no Query runs", _ENABLE)


def users(setup: Setup) -> Iterator[Note]:
    uses = (
        (setup.subject(MCP_SERVER, server.metadata.name), "spec.pillion.oauth.mode")
        for server in setup.servers
        if server.spec.pillion.oauth.own_mode in broker_servers.MODES
    )
    fix = "set the chart's broker.enabled and broker.userIssuers; see docs/users.md"
    yield from _lacking(setup, uses, "the server is withheld from pods", fix)


def _lacking(setup: Setup, uses: Iterator[_Use], effect: str, fix: str) -> Iterator[Note]:
    for use in () if setup.has_broker else uses:
        if setup.has_broker is None:
            # One answer settles them all, so one note asks for it.
            message = f"it needs the broker, without which {effect}"
            yield unknown(message, _NOT_KNOWN).about(*use)
            return
        yield failure(f"it needs the broker, and with none {effect}", fix).about(*use)


def _gates(setup: Setup) -> Iterator[_Use]:
    for server in setup.servers:
        if server.spec.pillion.tools.approval:
            yield setup.subject(MCP_SERVER, server.metadata.name), "spec.pillion.tools.approval"
    for tool in filter(tools.is_gated, setup.objects.real(TOOL, setup.name)):
        yield setup.subject(TOOL, tool["metadata"]["name"]), "spec.approval"
    for agent, _ in setup.agents:
        subject = setup.subject(AGENT, agent.metadata.name)
        if agent.spec.pillion.tools.approval:
            yield subject, "spec.pillion.tools.approval"
        for index, entry in enumerate(agent.spec.tools):
            if narrowing.is_gated(entry):
                yield subject, f"spec.tools[{index}].approval"
    if any(it.key[0] != setup.name and it.server.tools.gates for it in setup.rendering.servers):
        subject = setup.objects.subject(NAMESPACE, "", setup.name)
        yield subject, f"metadata.annotations[{IMPORT_ANNOTATION}]"


def _runs(setup: Setup) -> Iterator[_Use]:
    for workload in setup.workloads:
        if workload.selection.agents:
            yield workload.subject, workload.annotation(AGENTS_ANNOTATION)
    for query in setup.objects.parsed(QUERY, setup.name, Query):
        if query.phase not in FINAL_PHASES:
            yield setup.subject(QUERY, query.metadata.name), "spec"
