"""Ark's approval block, which a Tool and an Agent's entry for one can both have."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from pillion_kube.resources.base import Model
from pillion_kube.resources.parts.duration import Duration


class ArgumentMatch(Model):
    """One condition under which a call needs approval."""

    argument: str
    """The name of a top-level argument."""
    pattern: str
    """An RE2 expression, searched for in its text."""


class Approval(Model):
    """Unknown fields are kept, so that the API server cannot drop a misspelt `required`."""

    model_config = ConfigDict(extra="allow")

    required: bool | None = None
    """Whether calls wait for a person's approval. Default: true, if any other field is set."""
    timeout: Duration | None = None
    """How long a call waits for an answer, 24h at most. Default: 5m."""
    on_timeout: Literal["reject", "proceed"] | None = None
    """What becomes of a call that got no answer. Default: reject."""
    argument_matches: Annotated[tuple[ArgumentMatch, ...], Field(max_length=64)] = ()
    """A call waits if any of these matches. Default: every call waits."""


def is_gate(block: Mapping[str, Any] | None) -> bool:
    """Whether an approval block restricts calls. One that leaves out `required` is taken to."""
    written = {field: value for field, value in (block or {}).items() if value is not None}
    return bool(written) and written.get("required") is not False
