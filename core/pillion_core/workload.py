"""The tokens by which a pod proves its ServiceAccount: where they lie, and which may be shown."""

import hashlib
import re
from collections.abc import Collection

from pillion_core import broker_api

ANNOTATION = "pillion.dev/workload-audiences"
MAX_AUDIENCE_LENGTH = 2048

# The annotation separates audiences with commas, and messages show them as they are.
_AUDIENCE = re.compile(rf"(?:(?![,\"'`\\])[!-~]){{1,{MAX_AUDIENCE_LENGTH}}}")
# What the common distributions of Kubernetes give their API servers as --api-audiences.
_USUAL_API_AUDIENCE = re.compile(
    r"(https?://)?kubernetes(\.default(\.svc(\.[\w.-]+)?)?|\.svc\.default)?(:\d+)?/?"
    r"|api|k3s|rke2|unknown",
    re.IGNORECASE,
)


def file_name(audience: str) -> str:
    return hashlib.sha256(audience.encode()).hexdigest()[:32]


def audience_problem(audience: str, api_audiences: Collection[str] = ()) -> str | None:
    """Why no server may be shown a token for that audience, as the end of a sentence about it.

    `api_audiences` are those that the caller knows this cluster's API server to accept.
    """
    if not _AUDIENCE.fullmatch(audience):
        return (
            f"must be 1 to {MAX_AUDIENCE_LENGTH} ASCII characters, "
            "with no space, comma, quote or backslash"
        )
    if audience == broker_api.AUDIENCE:
        return "is the broker's, so whoever got such a token could act as the sidecar"
    if audience in api_audiences or _USUAL_API_AUDIENCE.fullmatch(audience):
        return "is the Kubernetes API server's, so whoever got such a token could act as the pod"
    return None
