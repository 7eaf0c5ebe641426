"""Why a task ended with no answer. The type says what a worker does next."""

from pillion_core.errors import PillionError


class TaskError(PillionError):
    """Another attempt may succeed."""


class PermanentError(TaskError):
    """Another attempt would repeat the tool calls and end the same way."""


class RequestRefusedError(PermanentError):
    """The model's API objects to something in the request."""


class NotStartedError(TaskError):
    """The worker could have run no task at all, so this was no attempt."""


class ToolsUnavailableError(TaskError):
    """The sidecar is down or has no config, which would fail any other task too."""
