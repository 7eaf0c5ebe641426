"""From a namespace's config and a Query's plan to the config of that one run. It does no I/O.

The run is bound to an Agent, so every check on an Agent's pod applies to it unchanged. A Query for
a Model or a Tool gets an Agent with no name, which has that Model or that tool and nothing else.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from pillion_core import headers
from pillion_core.config import Agent, Config, ModelRef, ServerConfig, ToolRef
from pillion_core.errors import PillionError
from pillion_core.parameters import for_query
from pillion_core.query_api import Plan
from pillion_runtime.proxy.policy import models


def bind(config: Config, plan: Plan) -> tuple[Config, str]:
    """The run's config, and the name of its one Agent. Raises `PillionError`."""
    agent = for_query(_agent(config, plan), plan.parameters, plan.secret_parameters)
    overridden = {
        server: headers.merge(agent.headers.get(server, {}), given)
        for server, given in plan.server_headers.items()
    }
    granted = models.granted(config, (), agent, plan.parameters, plan.secret_parameters)
    own_models = tuple(
        models.overridden(model, plan.model_headers.get(name, {}), plan.secret_headers)
        for name, model in granted.items()
    )
    agent = replace(
        agent,
        headers=agent.headers | overridden,
        secret_headers=agent.secret_headers + plan.secret_headers,
        # Its headers are the Model's own by now.
        model=agent.model and ModelRef(agent.model.name),
    )
    servers = tuple(_closed(s, plan.server_headers.get(s.name, ())) for s in config.servers)
    if plan.type == "tool":
        # No model is there to read on in a result that was cut.
        servers = tuple(replace(server, max_characters=None) for server in servers)
    return replace(config, servers=servers, agents=(agent,), models=own_models), agent.name


def rebind(config: Config, plan: Plan, first: Iterable[ServerConfig]) -> Config:
    """For a config that came during the run, which began with the servers in `first`.

    The Query's overrides were matched against those. Any other could get a credential that was not
    meant for it, or use its shared one in place of the Query's.
    """
    bound, known = bind(config, plan)[0], {(it.name, it.source, it.identity) for it in first}
    if not plan.server_headers:
        return bound
    reason = "it was added or replaced after the Query's overrides were resolved"
    servers = tuple(
        it if (it.name, it.source, it.identity) in known else ServerConfig(it.name, withheld=reason)
        for it in bound.servers
    )
    return replace(bound, servers=servers)


def _agent(config: Config, plan: Plan) -> Agent:
    if plan.type == "model":
        return Agent("", model=ModelRef(plan.name))
    if plan.type == "tool":
        return Agent("", tools=(ToolRef(plan.server, plan.tool),))
    agent = next((each for each in config.agents if each.name == plan.name), None)
    if agent is None or agent.withheld:
        reason = agent.withheld if agent else "it does not exist in this namespace"
        raise PillionError(f"Agent {plan.name} cannot run: {reason}")
    return agent


def _closed(server: ServerConfig, given: Iterable[str]) -> ServerConfig:
    """The Query's headers come last, so the agent may add none but those still required."""
    met = {name.lower() for name in given}
    required = tuple(name for name in server.overrides.require if name.strip().lower() not in met)
    return replace(server, overrides=replace(server.overrides, allow=(), require=required))
