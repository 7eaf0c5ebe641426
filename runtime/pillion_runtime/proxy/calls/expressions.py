"""Has the sandbox evaluate expressions for a call, while the sidecar goes on with its others."""

import asyncio
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from pillion_core.expressions.errors import ExpressionError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from pillion_core.expressions.sandbox import Language

CONDITION_SECONDS = 0.5
FILTER_SECONDS = 2.0


async def answer(expression: str, variables: Mapping[str, object]) -> bool | ExpressionError:
    try:
        return (
            await _in_sandbox("cel", "evaluate", (expression, variables), CONDITION_SECONDS) is True
        )
    except ExpressionError as error:
        return error.with_traceback(None)


async def filtered(filters: tuple[str, ...], texts: list[str]) -> list[str]:
    """Each text after all the filters. Raises `ExpressionError`."""
    outputs: list[str] = await _in_sandbox("jq_filter", "apply", (filters, texts), FILTER_SECONDS)
    return outputs


@cache
def _thread() -> "Executor":
    """One, so that jobs wait in a queue from which a cancelled call's is taken out."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1, "expressions")


async def _in_sandbox(
    language: "Language", function: str, arguments: tuple[object, ...], seconds: float
) -> Any:
    from pillion_core.expressions import sandbox

    job = sandbox.Job(language, function, arguments, seconds)
    return await asyncio.get_running_loop().run_in_executor(_thread(), sandbox.run, job)
