"""Why a task ended with no answer. The type says what a worker does next."""

from pillion_core.errors import PillionError


class TaskError(PillionError):
    """Another attempt may succeed."""


class PermanentError(TaskError):
    """Another attempt would end the same way."""


class RequestRefusedError(PermanentError):
    """The model's API objects to something in the request."""


class ToolsUnavailableError(TaskError):
    """The sidecar or the servers are not ready. The task waits, and uses up no attempt."""
