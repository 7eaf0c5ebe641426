"""The token that the kubelet projects for the pod's ServiceAccount, and whether it may be shown.

A pod can bring its own sidecar with any volume, so the claims are checked and not the file's name.
"""

import base64
import re
from pathlib import Path

import msgspec

from pillion_core import workload
from pillion_core.text import visible
from pillion_runtime.proxy.user import NoToken

MAX_BYTES = 12 << 10

_JWT = re.compile(rb"[\w-]+\.([\w-]+)\.[\w-]+")


class _Claims(msgspec.Struct):
    """Who wrote the token, and for whom."""

    iss: str
    aud: str | list[str]


def read(folder: Path, audience: str) -> str:
    """The token for that audience. It is read each time, because the kubelet replaces it."""
    shown = visible(audience, limit=workload.MAX_AUDIENCE_LENGTH)
    _check(audience, shown)
    try:
        with (folder / workload.file_name(audience)).open("rb") as file:
            token = file.read(MAX_BYTES + 1).strip()
    except FileNotFoundError:
        raise NoToken(
            f"this pod has no token for its audience; add {shown} to the pod's annotation "
            f"{workload.ANNOTATION}, and create the pod again"
        ) from None
    except OSError as error:
        raise NoToken(f"this pod's token for {shown} cannot be read: {error.strerror}") from None
    claims = _claims(token)
    if claims is None or claims.aud not in (audience, [audience]):
        raise NoToken(f"this pod's file for {shown} is not a token for that audience alone")
    # An API server accepts its own issuer as an audience, unless it is told of others.
    _check(audience, shown, claims.iss)
    return token.decode()


def _check(audience: str, shown: str, *api_audiences: str) -> None:
    if problem := workload.audience_problem(audience, api_audiences):
        raise NoToken(
            f'its audience "{shown}" {problem}; set another as spec.pillion.oauth.workload.audience'
        )


def _claims(token: bytes) -> _Claims | None:
    if len(token) > MAX_BYTES or not (parts := _JWT.fullmatch(token)):
        return None
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(parts[1] + b"=="), type=_Claims)
    except (ValueError, RecursionError):
        return None
