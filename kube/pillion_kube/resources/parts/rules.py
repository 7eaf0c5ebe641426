"""The rules and approval gates under `spec.pillion.tools`, of an MCPServer or an Agent."""

from typing import Annotated

from pydantic import Field

from pillion_kube.resources.base import Model, Word
from pillion_kube.resources.parts.duration import PositiveDuration

MAX_EXPRESSION_LENGTH = 4096

Globs = Annotated[tuple[Word, ...], Field(max_length=2000)]
_SomeGlobs = Annotated[tuple[Word, ...], Field(min_length=1, max_length=256)]
_Expression = Annotated[str, Field(min_length=1, max_length=MAX_EXPRESSION_LENGTH)]


class ArgumentRule(Model):
    """A condition that each call of some tools must meet."""

    tools: _SomeGlobs = ("*",)
    """Globs of the tools that it binds. Default: all."""
    require: _Expression
    """CEL over args, tool, agent and user. The call is refused unless it gives true."""
    message: Annotated[str, Field(max_length=1000)] = ""
    """What the model reads when the call is refused. Default: the expression."""


class ApprovalGate(Model):
    """Calls that wait for a person's approval."""

    tools: _SomeGlobs = ("*",)
    """Globs of the tools that it binds. Default: all."""
    when: _Expression | None = None
    """CEL over args, tool, agent and user. Only false waives the approval. Default: every call."""
    timeout: PositiveDuration | None = None
    """How long a call waits before it is refused. Default: 5m."""


class CallPolicy(Model):
    """What an MCPServer and an Agent can both say about tools and their calls."""

    rules: Annotated[tuple[ArgumentRule, ...], Field(max_length=64)] = ()
    """Conditions on arguments. A call must meet all that bind its tool."""
    approval: Annotated[tuple[ApprovalGate, ...], Field(max_length=64)] = ()
    """Which calls a person must approve first."""
    always_listed: Globs = ()
    """Globs of tools that stay in the list when tool search replaces it."""
