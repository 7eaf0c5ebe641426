"""How pure code reads other objects, be they in a cluster or in files."""

import base64
from collections.abc import Sequence
from typing import Protocol

from pillion_core.conventions import CONFIG_SECRET
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import SECRET, Json, Kind

# What the controller tells the broker of the servers that take users' tokens.
BROKER_SECRET = "pillion-broker-servers"


class Unresolved(PillionError):
    """Something that an object refers to is missing or cannot be used."""


class Lookup(Protocol):
    """A view of objects that does no I/O."""

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        """The object as the API server would give it, or None."""

    def all(self, kind: Kind, namespace: str) -> Sequence[Json]:
        """A namespace's MCPServers or Agents. Of its Tools, at least those that have a gate."""


def secret(lookup: Lookup, namespace: str, name: str) -> Json | None:
    """A Secret whose values may be sent to a server."""
    found = lookup.get(SECRET, namespace, name)
    # The rendered Secrets are refused by name, whether or not they exist yet.
    check_source(found or {"metadata": {"name": name}})
    return found


def check_source(secret: Json) -> None:
    name = secret["metadata"]["name"]
    if name in (CONFIG_SECRET, BROKER_SECRET):
        raise Unresolved(f'Secret "{name}" is Pillion\'s own config; use another Secret')
    if secret.get("type") == "kubernetes.io/service-account-token":
        raise Unresolved(
            f'Secret "{name}" is a ServiceAccount token, which Pillion never sends to a server; '
            "use another Secret"
        )


def text(source: Json, key: str) -> str | None:
    """The trimmed value of a Secret's or ConfigMap's key, or None if there is no such key."""
    data, binary = source.get("data") or {}, source.get("binaryData") or {}
    kind = source.get("kind", SECRET.name)
    if kind == SECRET.name:
        data, binary = {}, data
    try:
        value = base64.b64decode(binary[key]).decode() if key in binary else data.get(key)
    except ValueError:
        name = source["metadata"]["name"]
        raise Unresolved(f'key "{key}" of {kind} "{name}" is not UTF-8 text') from None
    return None if value is None else value.removeprefix("\ufeff").strip()
