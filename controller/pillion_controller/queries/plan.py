"""Resolves a Query to what its executor needs, with no I/O. Whatever is in doubt fails it."""

from collections.abc import Iterable, Mapping

import msgspec

from pillion_controller.queries import run_headers, targets
from pillion_controller.queries.problems import CannotRun
from pillion_controller.render import values
from pillion_controller.render.namespaces import Rendering
from pillion_core import query_api, templates
from pillion_core.parameters import ParameterError, for_query
from pillion_core.query_api import MAX_PLAN_BYTES, Plan
from pillion_core.text import visible
from pillion_kube.resources.kinds import AGENT, MODEL, TOOL, Json
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.query import Query, QuerySpec, Target

# What a selector looks through, in this order.
KINDS = {"agent": AGENT, "model": MODEL, "tool": TOOL}
NO_MATCH = "selector: it matches no Agent, Model or Tool, and Pillion has no Team"


def check(spec: QuerySpec) -> None:
    """Refuses what no change to any other object could make possible."""
    refusals = {
        "serviceAccount: Pillion acts as no other account, and the run would have more rights than "
        "were asked for; remove it, and limit the Agent's tools": spec.service_account,
        "memory: Pillion has no Memory; remove it, and put the history into the input": spec.memory,
        "conversationId: Pillion has no Memory, so it keeps no history; remove it, and put the "
        "history into the input": spec.conversation_id,
        "target: Pillion has no Team; ask one of its Agents": spec.target
        and spec.target.type == "team",
        "selector: In and NotIn need values, and others take none": not spec.target
        and not (spec.selector and spec.selector.is_sound()),
        f"the spec is larger than {MAX_PLAN_BYTES >> 10} KiB": _stored_size(spec) > MAX_PLAN_BYTES,
    }
    if found := [refusal for refusal, applies in refusals.items() if applies]:
        raise CannotRun(". ".join(found))


def first_match(spec: QuerySpec, type: str, bodies: Iterable[Json]) -> Target | None:
    """What the selector finds among the objects of one of `KINDS`."""
    names = (
        body["metadata"]["name"]
        for body in bodies
        if spec.selector and spec.selector.matches(body["metadata"].get("labels") or {})
    )
    name = min(names, default=None)
    return Target.model_validate({"type": type, "name": name}) if name else None


def resolve(query: Query, target: Target, rendering: Rendering, lookup: Lookup) -> Plan:
    """Raises Unresolved, or one of its kinds in `problems`. `check` comes first."""
    spec, namespace = query.spec, query.metadata.namespace
    reach = targets.reach(target, namespace, rendering, lookup)
    parameters = _parameters(spec, namespace, lookup)
    from_secrets = (p.name for p in spec.parameters if p.value_from and p.value_from.secret_key_ref)
    secret = tuple(sorted(parameters.keys() & from_secrets))
    text = _input(spec, parameters, secret)
    if reach.type != "tool" and not text.strip():
        raise CannotRun("input: it is empty")
    if reach.agent:
        try:
            for_query(reach.agent, parameters, secret)
        except ParameterError as error:
            raise CannotRun(str(error)) from None
    given = run_headers.resolve(spec, reach, namespace, lookup)
    plan = Plan(
        reach.type,
        target.name,
        _arguments(text) if reach.type == "tool" else text,
        server=reach.tool.server if reach.tool else "",
        tool=reach.tool.tool if reach.tool else "",
        parameters=parameters,
        secret_parameters=secret,
        server_headers=given.servers,
        model_headers=given.models,
        secret_headers=given.secret,
        session_id=spec.session_id or query.metadata.uid,
    )
    if len(msgspec.json.encode(plan)) > MAX_PLAN_BYTES:
        raise CannotRun(
            f"its input, parameters and headers come to more than {MAX_PLAN_BYTES >> 10} KiB"
        )
    return plan


def _stored_size(spec: QuerySpec) -> int:
    return query_api.stored_size(msgspec.json.encode(spec.to_json()).decode())


def _parameters(spec: QuerySpec, namespace: str, lookup: Lookup) -> dict[str, str]:
    found: dict[str, str | None] = {}
    for parameter in spec.parameters:
        label, source = f"parameter {visible(parameter.name)}", parameter.value_from
        if parameter.name in found:
            raise CannotRun(f"{label}: it is given twice")
        try:
            value = values.read(source, namespace, lookup) if source else parameter.value
        except Unresolved as error:
            raise Unresolved(f"{label}: {error}") from None
        found[parameter.name] = value
    return {name: value for name, value in found.items() if value is not None}


def _input(spec: QuerySpec, parameters: Mapping[str, str], secret: Iterable[str]) -> str:
    """As in Ark, the input of a Query with no parameters is plain text."""
    if not spec.parameters:
        return spec.input
    try:
        template = templates.Template(spec.input)
        if used := sorted(template.names.intersection(secret)):
            raise CannotRun(
                f"input: parameter {visible(used[0])} comes from a Secret, whose value the agent's "
                "container and the model must not see; use it in an override or a fixed argument"
            )
        return template.render(parameters)
    except templates.TemplateError as error:
        raise CannotRun(f"input: {error}") from None


def _arguments(text: str) -> str:
    """A JSON object goes as it is written, so that its numbers stay exact."""
    try:
        msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return msgspec.json.encode({"input": text}).decode()
    return text.strip()
