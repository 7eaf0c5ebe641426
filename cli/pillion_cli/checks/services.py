"""Which Service a server's URL leads to."""

import re
from urllib.parse import urlsplit

from pillion_kube.resources.base import NAMESPACE_PATTERN
from pillion_kube.resources.kinds import Key


def named_by(url: str, namespace: str) -> Key | None:
    """The namespace and name of the Service that a pod in `namespace` would reach at this URL."""
    try:
        parts = (urlsplit(url).hostname or "").rstrip(".").split(".")
    except ValueError:
        return None
    are_names = all(re.fullmatch(NAMESPACE_PATTERN, part) for part in parts)
    if not are_names or parts[2:3] not in ([], ["svc"]):
        return None
    return parts[1] if parts[1:] else namespace, parts[0]


def port_of(url: str) -> int | None:
    try:
        address = urlsplit(url)
        return address.port or {"http": 80, "https": 443}.get(address.scheme)
    except ValueError:
        return None
