"""`pillion__call_tool`: turns a call into that of the tool which it names."""

from msgspec import Raw

from pillion_core import conventions
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import own_tool
from pillion_runtime.proxy.calls.errors import UnknownTool
from pillion_runtime.proxy.methods import read_result, tool_relay
from pillion_runtime.proxy.methods.search import search_tools, shelves, suggestions
from pillion_runtime.proxy.servers.registry import ServerRegistry

# Models also call these by way of this tool, though they are listed.
_OWN = {conventions.SEARCH_TOOL: search_tools.TOOL, conventions.READ_RESULT_TOOL: read_result.TOOL}
_DEFINITION = {
    "name": conventions.CALL_TOOL,
    "description": f"Calls a tool that {conventions.SEARCH_TOOL} found.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The tool's name, exactly as it was found"},
            "arguments": {
                "type": "object",
                "description": "The tool's arguments, as its inputSchema describes them",
                "additionalProperties": True,
            },
        },
        "required": ["name"],
    },
}


async def _answer(registry: ServerRegistry, call: Call) -> Fields:
    given = own_tool.arguments(call, "name", "arguments")
    # The call itself is changed, so that policy, approval and the log know only the real tool.
    call.params["name"] = wire.raw(own_tool.text(given, "name").strip())
    call.params["arguments"] = _object(given.get("arguments", Raw(b"{}")))
    name = call.text("name")
    if name in _OWN and not await _is_a_servers(registry, call, name):
        return await _OWN[name].answer(registry, call)
    try:
        if call.caller.has_apps and await _is_app_only(registry, call, name):
            raise UnknownTool(name)
        return await tool_relay.answer(registry, call, name)
    except UnknownTool as error:
        advice = await suggestions.advice(registry, call, name)
        raise own_tool.Mistake(error.message + advice) from None


async def _is_a_servers(registry: ServerRegistry, call: Call, name: str) -> bool:
    """A server that is named "pillion" may have such a tool, and this is the only way to it."""
    return any(name in shelf.places for shelf in await shelves.current(registry, call))


async def _is_app_only(registry: ServerRegistry, call: Call, name: str) -> bool:
    """A host keeps its model from such a tool by the call's name, which here is this tool's."""
    return any(name in shelf.app_only for shelf in await shelves.current(registry, call))


def _object(arguments: Raw) -> Raw:
    """Models often give an object whose shape the schema leaves open as a string of JSON."""
    if (text := wire.decode(arguments, str)) is not None:
        arguments = wire.decode(Raw(wire.checked_json(text.encode() or b"{}")), Raw) or wire.NULL
    if not wire.is_object(arguments):
        raise own_tool.Mistake("The tool's arguments must be a JSON object.")
    return arguments


TOOL = own_tool.OwnTool(lambda _: _DEFINITION, _answer)
