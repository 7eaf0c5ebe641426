"""Whether each name in a pod's annotations stands for something that its sidecar can serve."""

import functools
from collections.abc import Callable, Collection, Iterator

from pillion_cli.checks import wording
from pillion_cli.checks.findings import Note, failure, warning
from pillion_cli.checks.setup import Setup
from pillion_cli.checks.workload import Workload
from pillion_core import conventions, runner
from pillion_core import workload as identities
from pillion_core.query_api import EVERY
from pillion_kube.resources.kinds import AGENT
from pillion_runtime.proxy.policy import selection
from pillion_webhook.inject import annotations, workloads

_WAIT_FOR = f"{annotations.DOMAIN}/wait-for"


class Selections:
    """Judges a namespace's workloads by the sidecar's own plan, made once for each selection."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._plan: Callable[[selection.Selection], selection.Plan] = functools.lru_cache(64)(
            functools.partial(selection.plan, setup.config)
        )
        self._servers = {name for name, entry in setup.entries.items() if not entry.agent_only}
        self._agents = {agent.name: agent for agent in setup.config.agents}
        self._models = {model.name for model in setup.config.models}

    def of(self, workload: Workload) -> Iterator[Note]:
        if not workload.injected:
            return
        unknown = list(self._unknown_names(workload))
        yield from unknown
        agent = workload.selection.agent
        if not unknown and not self._setup.objects.is_stand_in(
            AGENT, self._setup.name, agent or ""
        ):
            yield from self._agents_that_cannot_serve(workload)
            yield from self._servers_out_of_reach(workload)
            yield from self._audiences(workload)

    def _unknown_names(self, workload: Workload) -> Iterator[Note]:
        chosen = workload.selection
        agent = self._agents.get(chosen.agent or "")
        inline = (*(chosen.inline or ()), *(agent.mcp_servers if agent else ()))
        # An Agent also brings its own servers, and those of other namespaces that its Tools name.
        reachable = {*(self._setup.entries if agent else self._servers), *(s.name for s in inline)}
        named: tuple[tuple[str, str, Collection[str], Collection[str]], ...] = (
            (conventions.SERVERS_ANNOTATION, "MCPServer", chosen.servers or (), reachable),
            (conventions.AGENT_ANNOTATION, "Agent", workload.names("--agent"), self._agents),
            (conventions.AGENTS_ANNOTATION, "Agent", chosen.agents, self._agents),
            (conventions.MODELS_ANNOTATION, "Model", chosen.models, self._models),
            (runner.RUN_ANNOTATION, "MCPServer", chosen.run, self._servers),
            (_WAIT_FOR, "MCPServer", workload.names("--wait-for"), reachable),
        )
        for key, kind, names, known in named:
            for name in (name for name in names if name not in known and name != EVERY):
                stuck = key in (_WAIT_FOR, runner.RUN_ANNOTATION)
                yield failure(
                    f'there is no {kind} "{name}" in namespace {self._setup.name}'
                    + (", so the pod never starts" if stuck else ""),
                    wording.choose(name, known, "create it") + self._setup.hint(kind, name),
                ).about(workload.subject, workload.annotation(key))

    def _agents_that_cannot_serve(self, workload: Workload) -> Iterator[Note]:
        chosen, setup = workload.selection, self._setup
        if chosen.agent and self._agents[chosen.agent].template:
            yield failure(
                self._plan(chosen).problems[0],
                f"name it in {conventions.AGENTS_ANNOTATION}, or give its parameters values",
            ).about(workload.subject, workload.annotation(conventions.AGENT_ANNOTATION))
        for name in chosen.agents:
            agent = self._agents.get(name)
            is_real = not setup.objects.is_stand_in(AGENT, setup.name, name)
            if agent and is_real and not agent.withheld and agent.model is None:
                yield failure(
                    f'Agent "{name}" has no Model, so each of its Queries fails',
                    'set its spec.modelRef, or create Model "default"',
                ).about(workload.subject, workload.annotation(conventions.AGENTS_ANNOTATION))

    def _servers_out_of_reach(self, workload: Workload) -> Iterator[Note]:
        chosen, setup, subject = workload.selection, self._setup, workload.subject
        plan = self._plan(chosen)
        for name in chosen.run:
            entry = setup.entries[name]
            if not (entry.socket or entry.withheld or setup.is_unseen(name)):
                yield failure(
                    f'MCPServer "{name}" does not run in pods, so the pod never starts',
                    "set its spec.pillion.run.placement to pod, or remove the name",
                ).about(subject, workload.annotation(runner.RUN_ANNOTATION))
        # A broken Agent or server has a finding of its own.
        if chosen.agent and (plan.agent is None or plan.agent.problems):
            return
        key = conventions.SERVERS_ANNOTATION if chosen.servers else conventions.AGENT_ANNOTATION
        for name, grant in plan.grants.items():
            if grant.server.withheld and name in setup.entries and not setup.entries[name].withheld:
                yield failure(
                    f'its pods do not get server "{name}": {grant.server.withheld}',
                    "change that, or stop selecting it",
                ).about(subject, workload.annotation(key))
        for name in workload.names("--wait-for"):
            if name not in plan.grants:
                yield failure(
                    f'"{name}" is not among the pod\'s servers, so the pod never starts',
                    "select it, or stop waiting for it",
                ).about(subject, workload.annotation(_WAIT_FOR))

    def _audiences(self, workload: Workload) -> Iterator[Note]:
        chosen = workload.selection
        written = workloads.metadata(workload.template, "annotations").get(identities.ANNOTATION)
        given = {each.strip() for each in str(written or "").split(",")}
        for name, grant in self._plan(chosen).grants.items():
            identity = grant.server.identity
            if identity and identity.audience and identity.audience not in given:
                # A pod that gets every server by default may have no use for this one.
                found = failure if chosen.servers or chosen.agent else warning
                yield found(
                    f'server "{name}" takes the pod\'s own token, and the pod has none for it',
                    f"add {identity.audience} to that annotation",
                ).about(workload.subject, workload.annotation(identities.ANNOTATION))
