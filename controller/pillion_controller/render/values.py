"""Reads the key of a Secret or a ConfigMap that a field refers to, or says what is missing."""

from pillion_core.text import visible
from pillion_kube.resources.agent import OverrideSource
from pillion_kube.resources.kinds import CONFIG_MAP
from pillion_kube.resources.lookup import Lookup, Unresolved, secret, text
from pillion_kube.resources.parts.values import KeySource


def describe(source: KeySource) -> str:
    reference = source.secret_key_ref or source.config_map_key_ref
    assert reference
    kind = "Secret" if source.secret_key_ref else "ConfigMap"
    return f'key "{reference.key}" of {kind} "{reference.name}"'


def read(
    source: KeySource, namespace: str, lookup: Lookup, may_be_optional: bool = True
) -> str | None:
    if isinstance(source, OverrideSource) and source.query_parameter_ref is not None:
        raise Unresolved("only an Agent can take a value from a Query's parameter")
    if reference := source.secret_key_ref:
        kind, found = "Secret", secret(lookup, namespace, reference.name)
    else:
        reference = source.config_map_key_ref
        assert reference
        kind, found = "ConfigMap", lookup.get(CONFIG_MAP, namespace, reference.name)
    value = text(found, reference.key) if found else None
    if value is not None or (reference.optional and may_be_optional):
        return value
    if found is None:
        raise Unresolved(f'{kind} "{reference.name}" is not in namespace {namespace}; create it')
    keys = [*(found.get("data") or {}), *(found.get("binaryData") or {})]
    raise Unresolved(
        f'{kind} "{reference.name}" has no key "{reference.key}" (it has: {listing(sorted(keys))})'
    )


def query_parameter(source: OverrideSource) -> str:
    """The name of the Query's parameter that the source refers to."""
    match source.query_parameter_ref:
        case {"name": str(name), **others} if name.strip() and not others:
            return name.strip()
    raise Unresolved("queryParameterRef must have a name, and no other field")


def listing(names: list[str]) -> str:
    return visible(", ".join(names), limit=300) or "none"
