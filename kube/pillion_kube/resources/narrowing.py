"""An Agent's `parameters`, and Ark's `partial` and `functions` of its entries.

The CRD stores these unchecked, so that the API server drops no misspelt field, and a mistake in an
entry withholds that entry alone.
"""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pillion_kube.resources.agent import OverrideSource
from pillion_kube.resources.base import Model, Word
from pillion_kube.resources.parts.rules import MAX_EXPRESSION_LENGTH

MAX_VALUE_LENGTH = 64 << 10


def _as_text(value: Any) -> Any:
    """A whole number or a boolean has one spelling, so it needs no quotes."""
    return str(value).lower() if isinstance(value, int) else value


class Parameter(Model):
    """One fixed argument, or one value for a prompt."""

    one_of = ("value", "value_from")

    name: Word
    value: Annotated[str | None, BeforeValidator(_as_text)] = None
    value_from: OverrideSource | None = None


class Parameters(Model):
    """The values for an Agent's prompt."""

    parameters: Annotated[tuple[Parameter, ...], Field(max_length=256)] = ()


class Partial(Model):
    """A Tool, and the arguments that are fixed for it."""

    name: str = ""
    parameters: Annotated[tuple[Parameter, ...], Field(max_length=64)] = ()


class Function(Model):
    """One filter of a tool's result."""

    name: Literal["jq"]
    value: Annotated[str, Field(min_length=1, max_length=MAX_EXPRESSION_LENGTH)]


class Narrowing(Model):
    """Both fields of one entry."""

    partial: Partial | None = None
    functions: tuple[Function, ...] = ()
