"""What the leader runs. Each term starts from nothing but the API server's objects."""

import asyncio
from dataclasses import replace

from pillion_controller import metrics
from pillion_controller.agent_status import AgentStatuses
from pillion_controller.configs import Configs
from pillion_controller.events import Events
from pillion_controller.hooks import Context
from pillion_controller.live import Cluster
from pillion_controller.loop import Loop
from pillion_controller.nudge import Nudges
from pillion_controller.oauth.hook import Authorizer
from pillion_controller.pinning import Reviewer
from pillion_controller.servers import Servers
from pillion_core import log


async def lead(context: Context, events: Events, login_api: str, synced: asyncio.Event) -> None:
    context = replace(context, reprobe=lambda server: servers.probes.hurry(server.key))
    cluster = Cluster(context.kube, context.namespaces)
    authorizer = Authorizer(context)
    nudges = Nudges(cluster)
    configs = Configs(cluster, events, nudges)
    agents = AgentStatuses(cluster, configs, events)
    servers = Servers(cluster, configs, events, context, authorizer, Reviewer(context), login_api)
    leftovers = Loop("leftovers", configs.find_leftovers)
    for namespace in context.namespaces or [""]:
        leftovers.add((namespace, ""))
    loops = [configs.loop, nudges.loop, agents.loop, servers.loop, servers.tokens, leftovers]

    metrics.LEADER.set(1)
    try:
        async with asyncio.TaskGroup() as tasks:
            watches = cluster.watches()
            for watch in watches:
                tasks.create_task(watch.run())
            # A render from half-filled mirrors would take tools away from running pods.
            for watch in watches:
                await watch.synced.wait()
            for loop in (*loops, servers.tools.loop):
                tasks.create_task(loop.run())
            tasks.create_task(servers.probes.run())
            log.info("watching", namespaces=context.namespaces or "all")
            synced.set()
    finally:
        metrics.LEADER.set(0)
        metrics.SERVERS.clear()
        await authorizer.close()
