"""Compiles and runs jq, in this process and with no limit. Only the worker may use it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jq

from pillion_core.expressions.errors import ExpressionError

_NOISE = re.compile(r"^jq: error: | at <top-level>.*| \(Unix shell quoting issues\?\)")


@lru_cache(maxsize=64)
def _program(expression: str) -> Any:
    # Inside brackets, `import` and `include` are syntax errors. With `tojson`, jq writes each
    # value itself, so long numbers keep their digits.
    try:
        return jq.compile(f"({expression}\n) | tojson")
    except ValueError as error:
        raise ExpressionError(_NOISE.sub("", str(error).partition("\n")[0])) from None


def check(expression: str) -> None:
    _program(expression)


def apply(expressions: Sequence[str], texts: Sequence[str]) -> list[str]:
    return [_filtered(expressions, text) for text in texts]


def _filtered(expressions: Sequence[str], text: str) -> str:
    """Each filter in turn, on JSON text. Several values make an array, and none an empty text."""
    for expression in expressions:
        try:
            values = _program(expression).input_text(text).all()
        except ValueError as error:
            raise ExpressionError(str(error)) from None
        text = f"[{','.join(values)}]" if len(values) > 1 else "".join(values)
    return text
