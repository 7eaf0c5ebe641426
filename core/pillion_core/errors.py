"""The base of every error that a user can cause and fix."""


class ExpectedError(Exception):
    """An outcome that the code provides for, as opposed to a bug."""

    # What the call log says in its place, if the message holds what only its caller may read.
    for_log: str | None = None


class PillionError(ExpectedError):
    """Its message names the object, the cause and the fix, and never holds a credential."""
