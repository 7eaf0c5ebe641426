"""Wires up the loops that the leader runs. A new leader rebuilds all state from the API server."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from pillion_controller.machinery import metrics
from pillion_controller.machinery.events import Events
from pillion_controller.machinery.live import Cluster
from pillion_controller.machinery.loop import Loop
from pillion_controller.oauth.authorizer import Authorizer
from pillion_controller.probing.hooks import Context
from pillion_controller.probing.reviewer import Reviewer
from pillion_controller.reconcilers.agent_status import AgentStatuses
from pillion_controller.reconcilers.broker_support import BrokerSupport
from pillion_controller.reconcilers.configs import Configs
from pillion_controller.reconcilers.models import Models
from pillion_controller.reconcilers.nudge import Nudges
from pillion_controller.reconcilers.queries import Queries
from pillion_controller.reconcilers.runs import Runs
from pillion_controller.reconcilers.servers import Servers
from pillion_core import log
from pillion_kube.client.api import Kube, KubeError
from pillion_kube.resources.kinds import NAMESPACE, Key

_RECHECK_SECONDS = 2.0


async def lead(context: Context, events: Events, login_api: str, synced: asyncio.Event) -> None:
    """Runs the loops on each listed namespace that can be read. A deleted one has lost its Role."""
    if not context.namespaces:
        return await _serve(context, events, login_api, synced)
    readable: tuple[str, ...] = ()
    closed = list(context.namespaces)
    log.info("waiting for the right to read a listed namespace", namespaces=closed)
    opened = await _until_readable(context.kube, closed)
    while True:
        readable += opened
        if closed := [namespace for namespace in closed if namespace not in opened]:
            log.warning("leaving out namespaces that are gone or lack the Role", namespaces=closed)
        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(
                _serve(replace(context, namespaces=readable), events, login_api, synced)
            )
            opened = await _until_readable(context.kube, closed)
            # Restart the loops, so that they never see a namespace that is only partly read.
            work.cancel()


async def _until_readable(kube: Kube, namespaces: Sequence[str]) -> tuple[str, ...]:
    """Those that the controller may read, as soon as there are any."""
    while True:
        try:
            if found := tuple([name for name in namespaces if await _may_read(kube, name)]):
                return found
        except KubeError as error:
            log.warning("cannot read a namespace", error=str(error))
        await asyncio.sleep(_RECHECK_SECONDS)


async def _may_read(kube: Kube, namespace: str) -> bool:
    try:
        await kube.get(NAMESPACE, "", namespace)
    except KubeError as error:
        if error.status != 403:
            raise
        return False
    return True


async def _serve(context: Context, events: Events, login_api: str, synced: asyncio.Event) -> None:
    context = replace(context, reprobe=lambda server: servers.probes.hurry(server.key))
    cluster = Cluster(context.kube, context.namespaces)
    authorizer, reviewer = Authorizer(context), Reviewer(context)
    nudges = Nudges(cluster)
    configs = Configs(cluster, events, nudges, context.platform)
    broker = context.broker_ca and BrokerSupport(cluster, configs, context.broker_ca)
    agents = AgentStatuses(cluster, configs, events)
    models = Models(cluster, configs, events, context)
    runs = Runs(cluster, context.runner)
    queries = Queries(cluster, context.platform)
    servers = Servers(cluster, configs, runs, events, context, authorizer, reviewer, login_api)

    async def find_leftovers(key: Key) -> None:
        await configs.find_leftovers(key)
        await runs.find_leftovers(key)

    leftovers = Loop("leftovers", find_leftovers)
    for namespace in context.namespaces or [""]:
        leftovers.add((namespace, ""))
    loops = [configs.loop, nudges.loop, agents.loop, servers.loop, servers.tokens, leftovers]

    metrics.LEADER.set(1)
    try:
        async with asyncio.TaskGroup() as tasks:
            watches = cluster.watches() + runs.watches()
            for watch in watches:
                tasks.create_task(watch.run())
            # A render from half-filled mirrors would take tools away from running pods.
            for watch in watches:
                await watch.synced.wait()
            for loop in (*loops, *models.loops, runs.loop, servers.tools.loop):
                tasks.create_task(loop.run())
            for start in (servers.probes.run, *queries.work):
                tasks.create_task(start())
            if broker:
                tasks.create_task(broker.run())
            log.info("watching", namespaces=context.namespaces or "all")
            synced.set()
    finally:
        metrics.LEADER.set(0)
        metrics.SERVERS.clear()
        reviewer.close()
        await authorizer.close()
