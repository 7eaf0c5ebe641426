"""Which headers a Query's overrides give the servers and the Model of its run.

They follow the rules of an Agent's overrides, except that no Query may steer a request elsewhere.
"""

from typing import NamedTuple

from pillion_controller.queries.problems import CannotRun
from pillion_controller.queries.targets import Reach
from pillion_controller.render import models, overrides, values
from pillion_controller.render.resolve import secret_names
from pillion_core import headers
from pillion_core.text import visible
from pillion_kube.resources.agent import AgentSpec, Override, OverrideHeader
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.query import QuerySpec


class Given(NamedTuple):
    """Headers by the names in the config, and the names of those that came from a Secret."""

    servers: dict[str, dict[str, str]]
    models: dict[str, dict[str, str]]
    secret: tuple[str, ...]


def resolve(spec: QuerySpec, reach: Reach, namespace: str, lookup: Lookup) -> Given:
    written = tuple(_checked(spec, index, each) for index, each in enumerate(spec.overrides))
    if written and not (reach.servers or reach.model):
        raise CannotRun(
            "overrides: they are for MCPServers and Models, and this Tool calls neither"
        )
    servers = _for_servers(AgentSpec(overrides=written), reach, namespace, lookup)
    for_model = {}
    if reach.model:
        reference = models.overridden(written, reach.model, namespace, lookup)
        models.check_unmatched(written, reach.model, reference)
        for_model = {reference.name: reference.headers} if reference.headers else {}
    sent = {name for given in (*servers.values(), *for_model.values()) for name in given}
    secret = secret_names((header for each in written for header in each.headers), sent)
    return Given(servers, for_model, secret)


def _for_servers(
    spec: AgentSpec, reach: Reach, namespace: str, lookup: Lookup
) -> dict[str, dict[str, str]]:
    given = {
        entry.server.name: overrides.header_values(spec, entry, namespace, lookup)
        for entry in reach.servers
    }
    for field, override in overrides.unmatched(spec, reach.servers):
        for entry in reach.servers:
            if overrides.may_be_meant(override, entry.server, given[entry.server.name]):
                raise Unresolved(
                    f"{field} selects none of the target's servers, so {entry.server.name} would "
                    "get its shared credential; correct the labelSelector or the MCPServer's labels"
                )
    return {name: sent for name, sent in given.items() if sent}


def _checked(spec: QuerySpec, index: int, override: Override) -> Override:
    try:
        if not override.label_selector.is_sound():
            raise CannotRun("labelSelector: In and NotIn need values, and others take none")
        checked = tuple(_header(spec, header) for header in override.headers)
    except Unresolved as error:
        raise CannotRun(f"overrides[{index}]: {error}") from None
    return override.model_copy(update={"headers": checked})


def _header(spec: QuerySpec, header: OverrideHeader) -> OverrideHeader:
    """One that refers to a parameter gets that parameter's own value or source."""
    if headers.is_framing(header.name) or headers.is_routing(header.name):
        raise CannotRun(f"header {header.name} routes or frames the request; remove it")
    source = header.value.value_from
    if source is None or source.query_parameter_ref is None:
        return header
    name = values.query_parameter(source)
    for parameter in spec.parameters:
        if parameter.name == name:
            value = parameter.to_json()
            del value["name"]
            return OverrideHeader.model_validate({"name": header.name, "value": value})
    raise CannotRun(f'header {header.name}: the Query has no parameter "{visible(name, limit=80)}"')
