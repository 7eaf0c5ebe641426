"""Keeps a pod in the Guaranteed QoS class, which needs requests equal to limits in every container.

Only the chart's defaults move. A value from an annotation stays, even if it costs the class.
"""

from collections.abc import Sequence
from typing import Any

from pillion_webhook.inject import pod as pods
from pillion_webhook.inject.errors import quoted
from pillion_webhook.inject.resources import Resources, amount

_COUNTED = ("cpu", "memory")
# The pod reserves all of this, so it is below the usual limit. It is no whole number, which would
# take a core for the container alone on a node with the static CPU policy.
_CPU = "500m"


def keep_class(pod: pods.Pod, added: Sequence[tuple[dict[str, Any], Resources]]) -> list[str]:
    """Resizes the added containers, each given with what annotations ask for it, or else warns."""
    whole = pod.spec.resources
    # A pod-level budget decides the class by itself.
    if any(name in whole.requests or name in whole.limits for name in _COUNTED):
        return []
    own = [*pod.spec.init_containers, *pod.spec.containers]
    if not all(_is_guaranteed(each.resources) for each in own):
        return []
    sizes = [_levelled(container["resources"], asked) for container, asked in added]
    for (container, _), size in zip(added, sizes, strict=True):
        if not _is_guaranteed(pods.Resources(**size)):
            return [
                f"the pod loses its Guaranteed QoS class, as {quoted(container['name'])} has "
                "requests that differ from its limits; make them equal with the pillion.dev "
                "annotations for its CPU and memory"
            ]
    for (container, _), size in zip(added, sizes, strict=True):
        container["resources"] = size
    return []


def _is_guaranteed(size: pods.Resources) -> bool:
    """A request that is left out equals its limit. The API server refuses a bad quantity."""
    try:
        limits = [amount(str(size.limits[name])) for name in _COUNTED]
        requests = [amount(str((size.limits | size.requests)[name])) for name in _COUNTED]
    except (KeyError, ValueError):
        return False
    return all(limits) and requests == limits


def _levelled(size: Resources, asked: Resources) -> Resources:
    requests, limits = dict(size.get("requests", {})), dict(size.get("limits", {}))
    if "cpu" not in asked["requests"] and "cpu" not in asked["limits"]:
        capped = min(_CPU, limits.get("cpu", _CPU), key=amount)
        limits["cpu"] = max(capped, requests.get("cpu", capped), key=amount)
    for name in _COUNTED:
        if name in limits and name not in asked["requests"]:
            requests[name] = limits[name]
    return {"requests": requests, "limits": limits}
