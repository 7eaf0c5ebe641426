"""Which headers an Agent's overrides give each of its servers.

A server whose overrides are in doubt is withheld, since its calls would use the shared credential.
"""

from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from pillion_controller.render import identity, resolve, values
from pillion_controller.render.scope import Entry
from pillion_core import config, headers
from pillion_kube.resources.agent import (
    AgentSpec,
    LabelSelector,
    Override,
    OverrideHeader,
    OverrideSource,
    OverrideValue,
)
from pillion_kube.resources.lookup import Lookup, Unresolved


def header_values(spec: AgentSpec, entry: Entry, namespace: str, lookup: Lookup) -> dict[str, str]:
    """Raises Unresolved if an override that selects the server cannot be applied to it."""
    layers = []
    for field, override in _for_servers(spec):
        selector = override.label_selector
        try:
            if not selector.is_sound():
                raise Unresolved("labelSelector: In and NotIn need values, and others take none")
            if not _selects(override, entry):
                continue
            if entry.server.agent_only:
                raise Unresolved(
                    f"it selects {'/'.join(entry.key)}, and applies only to own and imported "
                    "servers; import that one"
                )
            layers.append(resolve.header_values(override.headers, namespace, lookup))
            secret = resolve.secret_names(override.headers, layers[-1])
            identity.check_headers(replace(entry.server, secret_headers=secret), layers[-1])
            # It could steer the owner's credential to another site behind the same address.
            if entry.key[0] != namespace and any(map(headers.is_routing, layers[-1])):
                raise Unresolved("a routing header cannot be set on another namespace's server")
        except Unresolved as error:
            raise Unresolved(f"{field}: {error}") from None
    return headers.merge(*layers)


def with_query(
    spec: AgentSpec, entry: Entry, namespace: str, lookup: Lookup
) -> tuple[dict[str, str], dict[str, str]]:
    """The server's headers, and by header the Query's parameter that is yet to give its value."""
    # A header that a Query fills is empty until then, and meets the same checks as any other.
    blanked = AgentSpec(overrides=tuple(map(_blanked, spec.overrides)))
    given = header_values(blanked, entry, namespace, lookup)
    asked: dict[str, str] = {}
    for field, override in _for_servers(spec):
        for header in override.headers if _selects(override, entry) else ():
            source = _from_query(header)
            try:
                name = values.query_parameter(source) if source else ""
            except Unresolved as error:
                raise Unresolved(f"{field}: header {header.name}: {error}") from None
            # A later header replaces a parameter only if it has a value, which an optional may not.
            if name or resolve.header_values([header], namespace, lookup):
                asked = headers.merge(asked, {header.name: name})
    return given, {header: name for header, name in asked.items() if name}


def unmatched(spec: AgentSpec, used: Sequence[Entry]) -> Iterator[tuple[str, Override]]:
    """The overrides, each with its field, that select none of the servers that the Agent uses."""
    for field, override in _for_servers(spec):
        is_usable = override.headers and override.label_selector.is_sound()
        if is_usable and not any(_selects(override, entry) for entry in used):
            yield field, override


def may_be_meant(override: Override, server: config.ServerConfig, given: dict[str, str]) -> bool:
    """Whether an unmatched override could have been meant to replace this server's credential.

    It could not if the server has none, or if other overrides have `given` it the same headers.
    """
    url = urlsplit(server.url)
    in_address = server.secret_url or url.query or "@" in url.netloc
    missing = {header.name.lower() for header in override.headers} - set(map(str.lower, given))
    return bool(missing and (server.headers or server.bearer or in_address))


def _from_query(header: OverrideHeader) -> OverrideSource | None:
    source = header.value.value_from
    return source if source and source.query_parameter_ref is not None else None


def _blanked(override: Override) -> Override:
    empty = {"value": OverrideValue(value="")}
    written = (h.model_copy(update=empty) if _from_query(h) else h for h in override.headers)
    return override.model_copy(update={"headers": tuple(written)})


def _for_servers(spec: AgentSpec) -> Iterator[tuple[str, Override]]:
    for index, override in enumerate(spec.overrides):
        if override.resource_type == "mcpserver":
            yield f"overrides[{index}]", override


def _selects(override: Override, entry: Entry) -> bool:
    # With no selector, an override is for the namespace's own and imported servers alone.
    if entry.server.agent_only and override.label_selector == LabelSelector():
        return False
    return override.label_selector.matches(entry.labels)
