"""Reads Queries without their bulk, and writes their status by compare-and-swap."""

import time
from collections.abc import Callable

from pillion_controller.queries import phases
from pillion_core import log
from pillion_kube.client.api import Conflict, Kube, KubeError
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import QUERY, Json, Key, key_of
from pillion_kube.resources.query import Query, QueryStatus

Change = Callable[[Query, float], QueryStatus | None]

_METADATA = ("name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp")
_MAX_WRITES = 12


def outline(body: Json) -> Json:
    """A Query without its question and answer, which is all that moving it on needs."""
    spec, status = body["spec"], body.get("status") or {}
    metadata = {name: body["metadata"][name] for name in _METADATA}
    limits = {name: spec[name] for name in ("target", "timeout", "ttl", "cancel") if name in spec}
    # A Query that waits only for a finalizer must stop like one that is gone.
    limits |= {"cancel": True} if "deletionTimestamp" in body["metadata"] else {}
    return {
        "metadata": metadata,
        "spec": {"input": "", "selector": {}, **limits},
        "status": {name: value for name, value in status.items() if name != "response"},
    }


def parsed(body: Json | None) -> Query | None:
    """The outline. None for what only another program can have stored."""
    try:
        return Query.parse(outline(body)) if body else None
    except InvalidError as error:
        assert body
        log.warning("cannot read a Query", object="/".join(key_of(body)), error=str(error))
        return None


async def read(kube: Kube, key: Key) -> Query | None:
    return parsed(await kube.get(QUERY, *key))


async def advance(kube: Kube, query: Query | None, change: Change) -> Query | None:
    """Writes what is due or else `change`, on whichever version is the latest. None if it went."""
    for _ in range(_MAX_WRITES):
        if query is None:
            return None
        now = time.time()
        if (status := phases.due(query, now) or change(query, now)) is None:
            return query
        try:
            return await write(kube, query, status)
        except Conflict:
            fresh = await read(kube, query.key)
            query = fresh if fresh and fresh.metadata.uid == query.metadata.uid else None
    raise Conflict("the Query keeps changing", 409)


async def write(kube: Kube, query: Query, status: QueryStatus) -> Query:
    """Raises Conflict unless the Query is still as it was read."""
    version = {"resourceVersion": query.metadata.resource_version}
    patch = {"metadata": version, "status": _difference(query.status.to_json(), status.to_json())}
    try:
        body = await kube.patch(QUERY, *query.key, patch, "status")
    except KubeError as error:
        if error.status == 404:
            raise Conflict(str(error), 409) from None
        raise
    written = Query.parse(outline(body))
    if written.phase != query.phase:
        say = log.debug if phases.is_waiting(query) and phases.is_waiting(written) else log.info
        run = written.status.pillion.run
        say("query", object="/".join(query.key), phase=written.phase, pod=run.pod if run else None)
    return written


def _difference(old: Json, new: Json) -> Json:
    """A merge patch, which leaves alone whatever an outline or a copy lacks."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        if value != (was := old.get(name)):
            is_nested = isinstance(value, dict) and isinstance(was, dict)
            patch[name] = _difference(old[name], value) if is_nested else value
    return patch
