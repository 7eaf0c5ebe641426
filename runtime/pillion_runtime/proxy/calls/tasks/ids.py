"""The id that a client gets for a server's task: `<server>.<sealed>`. The proxy keeps no table.

The sealed part holds the server's own id and the tool, which decides the policy for the result. It
is encrypted, and it opens only for the owner that it was sealed for.
"""

import base64
import hashlib
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

# So that a sealed id fits a header, and the limit on a name.
MAX_REFERENCE_BYTES = 4 << 10


class Reference(NamedTuple):
    """One task at its server."""

    own_id: str
    # The tool as the caller named it, and as its server does.
    tool_name: str
    own_tool_name: str


def server_of(identifier: str) -> str:
    return identifier.rpartition(".")[0]


def seal(key: bytes, server: str, owner: object, reference: Reference) -> str:
    sealed = _cipher(key).encrypt(msgspec.json.encode(reference), _binding(server, owner))
    return _identifier(server, sealed)


def unseal(key: bytes, identifier: str, owner: object) -> Reference | None:
    """None if the id was changed in any way, or was sealed with another key or owner."""
    server, _, text = identifier.rpartition(".")
    try:
        sealed = base64.urlsafe_b64decode(text + "==")
        data = _cipher(key).decrypt(sealed, _binding(server, owner))
    except (ValueError, InvalidTag):
        return None
    # The decoder passes over stray characters and spare bits.
    if _identifier(server, sealed) != identifier:
        return None
    return msgspec.json.decode(data, type=Reference)


def _identifier(server: str, sealed: bytes) -> str:
    return f"{server}.{base64.urlsafe_b64encode(sealed).decode().rstrip('=')}"


def _cipher(key: bytes) -> AESSIV:
    return AESSIV(hashlib.sha512(key).digest())


def _binding(server: str, owner: object) -> list[bytes]:
    return [ascii((server, owner)).encode()]
