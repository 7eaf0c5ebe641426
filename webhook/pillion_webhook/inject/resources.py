"""The sidecar's requests and limits, from the chart's defaults and the pod's annotations."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal

from pillion_webhook.inject import pod
from pillion_webhook.inject.errors import RefusalError

# `{"requests": {"cpu": "10m"}, "limits": {...}}`
Resources = dict[str, dict[str, str]]

# A limit below these has a mistyped unit, such as 256m for 256Mi.
SMALLEST_LIMITS = {"cpu": "1m", "memory": "16Mi"}

_QUANTITY = re.compile(r"\+?([0-9]{1,18}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})([eE][-+]?[0-9]{1,2}|\w*)")
_LARGEST_NUMBER = 10**18 - 1
_UNITS = {"n": Decimal("1e-9"), "u": Decimal("1e-6"), "m": Decimal("1e-3"), "": Decimal(1)}
_UNITS |= {unit: Decimal(1000) ** power for power, unit in enumerate("kMGTPE", 1)}
_UNITS |= {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)}


def amount(quantity: str) -> Decimal:
    """The value of a Kubernetes quantity. Raises ValueError."""
    if match := _QUANTITY.fullmatch(quantity):
        number, unit = match.groups()
        if unit in _UNITS:
            return Decimal(number) * _UNITS[unit]
        if re.fullmatch(r"[eE][-+]?[0-9]{1,2}", unit):
            return Decimal(number + unit)
    raise ValueError("must be a quantity, such as 250m for CPU or 256Mi for memory")


def check_limit(resource: str, quantity: str) -> None:
    """Raises ValueError if the limit is no quantity, or too small to be meant."""
    smallest = SMALLEST_LIMITS.get(resource, "0")
    if amount(quantity) < amount(smallest):
        raise ValueError(f"must be at least {smallest}; check its unit")


def merge(
    defaults: Resources, asked: Mapping[str, dict[str, str]], whole: pod.Resources
) -> Resources:
    """Applies `asked` over `defaults`, and moves a default that would conflict to match it."""
    # A pod-level budget covers the sidecar, and the API refuses containers that exceed it.
    budgeted = whole.requests.keys() | whole.limits.keys()
    requests, limits = (
        {name: value for name, value in defaults.get(side, {}).items() if name not in budgeted}
        | asked[side]
        for side in ("requests", "limits")
    )
    for name in (asked["limits"].keys() - asked["requests"].keys()) & requests.keys():
        if usual := defaults.get("limits", {}).get(name):
            requests[name] = _in_proportion(name, requests[name], usual, limits[name])
    for name in sorted(requests.keys() & limits.keys()):
        if amount(requests[name]) <= amount(limits[name]):
            continue
        if name not in asked["limits"]:
            limits[name] = requests[name]
        elif name not in asked["requests"]:
            requests[name] = limits[name]
        else:
            raise RefusalError(
                f"annotation pillion.dev/proxy-{name}-request ({requests[name]}) is above "
                f"pillion.dev/proxy-{name}-limit ({limits[name]}); lower it or raise the limit"
            )
    return {side: values for side, values in (("requests", requests), ("limits", limits)) if values}


def _in_proportion(resource: str, request: str, usual_limit: str, limit: str) -> str:
    """The default request, raised along with the limit, since a LimitRange may cap their ratio."""
    if amount(limit) <= amount(usual_limit):
        return request
    unit = "m" if resource == "cpu" else "Mi"
    raised = amount(request) * amount(limit) / amount(usual_limit)
    return f"{min(math.ceil(raised / _UNITS[unit]), _LARGEST_NUMBER)}{unit}"
