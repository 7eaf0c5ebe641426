"""A namespace's config, as a pure function of the objects that a `Lookup` shows."""

from dataclasses import dataclass

import msgspec

from pillion_controller.render import agents, declared, models
from pillion_controller.render.identity import NO_CLUSTER, Platform
from pillion_controller.render.scope import Entry, Scope
from pillion_core import config
from pillion_kube.resources.kinds import AGENT, MODEL
from pillion_kube.resources.lookup import Lookup

# What the API server lets one Secret hold.
MAX_BYTES = 1 << 20
NEAR_BYTES = MAX_BYTES * 8 // 10

_TOO_LARGE = "the namespace's config is over 1 MiB, and this is among its largest entries"
Record = config.ServerConfig | config.Agent | config.Model


@dataclass(frozen=True)
class Rendering:
    """A namespace's resolved servers, Agents and Models, with what their statuses must say."""

    servers: list[Entry]
    agents: list[agents.ResolvedAgent]
    models: list[models.ResolvedModel]
    # The entries of its http and builtin Tools.
    tools: list[config.ServerConfig]
    import_problems: list[str]

    def config(self) -> config.Config:
        return config.build(
            [*(entry.server for entry in self.servers), *self.tools],
            [agent.entry for agent in self.agents],
            [model.entry for model in self.models],
        )


def render(name: str, lookup: Lookup, platform: Platform = NO_CLUSTER) -> Rendering:
    """Resolves a namespace. A broken object becomes a withheld entry, and affects no other."""
    scope = Scope(lookup, name, platform)
    bodies = sorted(lookup.all(AGENT, name), key=lambda body: body["metadata"]["name"])
    # Agents come first, since their Tools can bring more servers into scope.
    resolved = [agents.agent(body, scope, lookup) for body in bodies]
    own = [models.model(body, lookup) for body in lookup.all(MODEL, name)]
    own.sort(key=lambda model: model.entry.name)
    tools = declared.in_namespace(lookup, name)
    return Rendering(list(scope.entries.values()), resolved, own, tools, scope.import_problems)


def fit(whole: config.Config, limit: int = MAX_BYTES) -> tuple[config.Config, list[Record]]:
    """Withholds the largest entries until the config fits in a Secret, and returns those too.

    Keeping the last config that fitted would keep withdrawn credentials in force.
    """
    excess = len(config.dumps(whole)) - limit
    if excess <= 0:
        return whole, []
    records: list[Record] = [*whole.servers, *whole.agents, *whole.models]
    records.sort(key=_size, reverse=True)
    kept: list[Record | None] = list(records)
    stubs = [type(record)(record.name, withheld=_TOO_LARGE) for record in records]
    # If stubs do not save enough, drop entries whole, which withholds them just the same.
    for replacements in (stubs, [None] * len(records)):
        for index, replacement in enumerate(replacements):
            saving = _size(kept[index]) - _size(replacement)
            if excess > 0 and saving > 0:
                kept[index] = replacement
                excess -= saving
    fitted = config.build(
        [record for record in kept if isinstance(record, config.ServerConfig)],
        [record for record in kept if isinstance(record, config.Agent)],
        [record for record in kept if isinstance(record, config.Model)],
    )
    return fitted, [old for old, new in zip(records, kept, strict=True) if old is not new]


def _size(record: Record | None) -> int:
    return len(msgspec.json.encode(record)) if record else 0
