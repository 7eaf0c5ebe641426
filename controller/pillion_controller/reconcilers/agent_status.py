"""The Agent loop: writes down what the last render made of each Agent."""

from pillion_controller.machinery.events import Events
from pillion_controller.machinery.live import Cluster
from pillion_controller.machinery.loop import Loop
from pillion_controller.reconcilers import status
from pillion_controller.reconcilers.configs import Configs
from pillion_kube.resources.agent import AgentStatus
from pillion_kube.resources.base import Metadata
from pillion_kube.resources.kinds import AGENT, Key


class AgentStatuses:
    """The loop that writes each Agent's status."""

    def __init__(self, cluster: Cluster, configs: Configs, events: Events) -> None:
        self._cluster, self._configs, self._events = cluster, configs, events
        self.loop = Loop("agents", self._reconcile)
        cluster.mirrors[AGENT].listeners.append(lambda key, old, new: self.loop.add(key))
        configs.listeners[AGENT] = self.loop.add

    async def _reconcile(self, key: Key) -> None:
        body = self._cluster.mirrors[AGENT].get(key)
        if body is None or self._cluster.is_terminating(key[0]):
            return
        metadata = Metadata.model_validate(body["metadata"])
        if (agent := self._configs.agent(metadata)) is None:
            return
        before = AgentStatus.model_validate(body.get("status") or {})
        rendered = self._configs.claims(AGENT, key)
        after = status.of_agent(before, metadata.generation, agent, rendered)
        if after.to_json() != before.to_json():
            await self._cluster.kube.assign(AGENT, body, {"/status": after.to_json()}, "status")
            self._events.transitions(AGENT, metadata, before.conditions, after.conditions)
