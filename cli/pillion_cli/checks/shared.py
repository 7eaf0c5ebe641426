"""The checks that read only objects, by the names that findings carry."""

from collections.abc import Iterator

from pillion_cli.checks import admission, broker, bypass, patterns, queries
from pillion_cli.checks.findings import Note, ok, warning
from pillion_cli.checks.selections import Selections
from pillion_cli.checks.setup import Setup
from pillion_kube.resources.kinds import AGENT, MCP_SERVER
from pillion_kube.resources.parts.run import pinning_advice


def of_resources(setup: Setup) -> Iterator[tuple[str, Iterator[Note]]]:
    yield "server", _unpinned(setup)
    yield "agent", _ignored(setup)
    yield "policy", patterns.of_servers(setup)
    yield "policy", patterns.of_tools(setup)
    yield "policy", patterns.of_agents(setup)
    yield "policy", bypass.of(setup)
    yield "approval", broker.approvals(setup)
    yield "queries", broker.queries(setup)
    yield "queries", queries.without_executor(setup)
    yield "users", broker.users(setup)


def of_workloads(setup: Setup, with_names: bool = True) -> Iterator[Note]:
    selections, sound = Selections(setup), 0
    for workload in setup.workloads:
        notes = [*admission.of(workload), *(selections.of(workload) if with_names else ())]
        sound += bool(workload.injected and not any(it.result == "failure" for it in notes))
        yield from notes
    if sound:
        yield ok(f"{sound} whose pods get a sidecar")


def _unpinned(setup: Setup) -> Iterator[Note]:
    for server in setup.servers:
        if (run := server.spec.pillion.run) and (advice := pinning_advice(run)):
            yield warning(
                "its version is not pinned, so each new pod may run other code", f"write {advice}"
            ).about(setup.subject(MCP_SERVER, server.metadata.name), "spec.pillion.run")


def _ignored(setup: Setup) -> Iterator[Note]:
    for agent, resolved in setup.agents:
        for field in resolved.ignored_fields:
            yield warning(
                "Pillion does not act on it, and runs no Query for an Agent that has it",
                "remove it; see docs/migrating.md",
            ).about(setup.subject(AGENT, agent.metadata.name), f"spec.{field}")
