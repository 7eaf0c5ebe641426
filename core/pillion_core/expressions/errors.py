"""How an expression fails."""

from pillion_core.errors import ExpectedError


class ExpressionError(ExpectedError):
    """An expression does not compile, or gave no answer. The message may quote its data."""


class OverLimit(ExpressionError):
    """An expression was stopped. The message quotes nothing."""


class NotStarted(OverLimit):
    """There was no process to run the expression in, which says nothing about the expression."""
