"""Ark's approval block, which a Tool and an Agent's entry for one can both have."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from pillion_kube.resources.base import Model
from pillion_kube.resources.duration import Duration


class ArgumentMatch(Model):
    """One condition under which a call needs approval."""

    argument: str
    """The name of a top-level argument."""
    pattern: str
    """A regular expression for its value."""


class Approval(Model):
    """Unknown fields are kept, so that the API server cannot drop a misspelt `required`."""

    model_config = ConfigDict(extra="allow")

    required: bool | None = None
    """Pillion cannot ask for approval of a call, so it withholds the tool unless this is false."""
    timeout: Duration | None = None
    """How long a call would wait for an answer."""
    on_timeout: Literal["reject", "proceed"] | None = None
    """What would become of a call that got no answer. The tool is withheld in either case."""
    argument_matches: Annotated[tuple[ArgumentMatch, ...], Field(max_length=64)] = ()
    """Which calls would need approval. The whole tool is withheld, whatever its arguments."""


def is_gate(block: Mapping[str, Any] | None) -> bool:
    """Whether an approval block restricts calls. One that leaves out `required` is taken to."""
    written = {field: value for field, value in (block or {}).items() if value is not None}
    return bool(written) and written.get("required") is not False
