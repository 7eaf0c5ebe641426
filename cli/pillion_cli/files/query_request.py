"""What `pillion query` was asked for, and the Query that this makes."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from pillion_core.conventions import API_VERSION
from pillion_core.errors import PillionError
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import QUERY, Json
from pillion_kube.resources.query import Query


@dataclass(frozen=True)
class Request:
    """The command's arguments. `type` is a target's, or "query" for a copy of that Query."""

    type: str
    name: str
    text: str | None
    parameters: Mapping[str, str]
    timeout: str | None

    def body(self, namespace: str, original: Json | None = None) -> Json:
        """A new Query. For the type "query", `original` is the one that the name stands for."""
        target = {"target": {"type": self.type, "name": self.name}, "input": "{}"}
        spec: Json = {**original["spec"]} if original else target
        spec.pop("cancel", None)
        kept = [
            each for each in spec.get("parameters") or () if each["name"] not in self.parameters
        ]
        given = [{"name": name, "value": value} for name, value in self.parameters.items()]
        changes = {"input": self.text, "parameters": kept + given or None, "timeout": self.timeout}
        spec |= {field: value for field, value in changes.items() if value is not None}
        # The name is chosen here, so that a Query whose creation is interrupted can be canceled.
        name = f"{self.name[:50].rstrip('.-')}-{secrets.token_hex(4)}"
        metadata = {"name": name, "namespace": namespace}
        body = {"apiVersion": API_VERSION, "kind": QUERY.name, "metadata": metadata, "spec": spec}
        try:
            Query.parse(body)
        except InvalidError as error:
            raise PillionError(f"the Query is not valid: {error}") from None
        return body
