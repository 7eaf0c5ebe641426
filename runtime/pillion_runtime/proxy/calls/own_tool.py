"""What a tool that the proxy answers itself consists of, and how it reads a model's arguments."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_core.text import visible
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls.errors import Rejected
from pillion_runtime.proxy.servers.registry import ServerRegistry

READ_ONLY = {"readOnlyHint": True, "openWorldHint": False}


class OwnTool(NamedTuple):
    """A tool that no server provides."""

    # Its entry in a list, given the servers that the caller has tools of.
    definition: Callable[[list[str]], Mapping[str, object]]
    answer: Callable[[ServerRegistry, Call], Awaitable[Fields]]


class Mistake(Rejected):
    """The model can put this right, so it is given as the tool's failure for the model to read."""

    def __init__(self, message: str) -> None:
        super().__init__(wire.INVALID_PARAMS, message)


def arguments(call: Call, *known: str) -> Fields:
    """Those that are not null. An unknown one is refused, since it was meant to have an effect."""
    given = wire.strict_object(call.arguments, "arguments", known)
    for name in given:
        if name not in known:
            raise Mistake(
                f"{call.text('name')} takes {' and '.join(known)}, "
                f'and not "{visible(name, limit=80)}".'
            )
    return {name: value for name, value in given.items() if value != wire.NULL}


def text(given: Fields, name: str) -> str:
    if (value := wire.read(given, name, str)) is None:
        raise Mistake(f"The argument {name} must be given, as a string.")
    return value


def whole_number(given: Fields, name: str, *, default: int, least: int, most: int) -> int:
    """Models also write 5 as "5" or 5.0."""
    if name not in given:
        return default
    digits = bytes(given[name]).strip(b'" ').removesuffix(b".0")
    if not (len(digits) < 20 and digits.isdigit() and least <= int(digits) <= most):
        raise Mistake(f"The argument {name} must be a whole number from {least} to {most}.")
    return int(digits)


def content(*texts: str) -> Fields:
    return {"content": wire.raw([{"type": "text", "text": each} for each in texts])}
