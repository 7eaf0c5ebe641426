"""The base of every error that a user can cause and fix."""


class PillionError(Exception):
    """Its message names the object, the cause and the fix, and never holds a credential."""
