"""The request that a Tool of type http makes."""

from typing import Annotated, Literal

from pydantic import Field

from pillion_kube.resources.base import Model, Word, matching
from pillion_kube.resources.parts.values import Header, KeySource

MAX_BODY_LENGTH = 64 << 10

_Timeout = Annotated[
    str,
    matching(
        r"^([0-9]+|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$", "must be a duration such as 30s or 2m", 20
    ),
]


class BodyParameter(Model):
    """A value that the body reads as .NAME, and that the model neither sees nor sets."""

    one_of = ("value", "value_from")

    name: Word
    """Its name in the body."""
    value: Annotated[str, Field(max_length=MAX_BODY_LENGTH)] | None = None
    """The value itself."""
    value_from: KeySource | None = None
    """Where to find the value, in the Tool's namespace."""


class HttpRequest(Model):
    """An HTTP request, with places for the call's arguments."""

    url: Annotated[str, Field(min_length=1, max_length=4096)]
    """A full URL. {name} is an argument, in a path segment or in a query parameter's value."""
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] | None = None
    """Default: GET. It gives the tool's hints, which decide whether a failed call is repeated."""
    headers: Annotated[tuple[Header, ...], Field(max_length=64)] = ()
    """Sent with each request. A Secret's value is taken out of the answer."""
    body: Annotated[str, Field(max_length=MAX_BODY_LENGTH)] | None = None
    """For POST, PUT and PATCH. A Go template, in which .input.NAME is an argument."""
    body_parameters: Annotated[tuple[BodyParameter, ...], Field(max_length=64)] = ()
    """More values for the body."""
    timeout: _Timeout | None = None
    """How long a call may take, with its retries. Default: 30s. A bare number is seconds."""
