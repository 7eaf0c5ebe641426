"""The digest that pins a tool's definition."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import rfc8785

# What a model reads. The rest (`_meta`, `icons`, `execution`) differs between protocol eras.
PINNED_FIELDS = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")


def definition(tool: Mapping[str, Any]) -> dict[str, Any]:
    """The pinned part of a tool, as its server names it."""
    return {field: tool[field] for field in PINNED_FIELDS if tool.get(field) is not None}


def digest(tool: Mapping[str, Any]) -> str | None:
    """SHA-256 of the definition as RFC 8785 JSON, or None if it has no canonical form."""
    # RFC 8785 reads every number as a double, and schemas often have bounds such as 2^63 - 1.
    doubles = json.loads(json.dumps(definition(tool)), parse_int=float)
    try:
        return "sha256:" + hashlib.sha256(rfc8785.dumps(doubles)).hexdigest()
    except rfc8785.CanonicalizationError:
        return None
