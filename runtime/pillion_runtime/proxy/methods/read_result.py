"""`pillion__read_result`: gives a further part of a result that was cut."""

from pillion_core import conventions
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import own_tool
from pillion_runtime.proxy.calls.stages import paging
from pillion_runtime.proxy.paging import results
from pillion_runtime.proxy.paging.store import IDLE_SECONDS, Kept
from pillion_runtime.proxy.servers.registry import ServerRegistry

# One answer for all causes, so that it does not show whether somebody else has that id.
_GONE = (
    "This result has expired, or the id is not that of a result of yours. A result is kept for "
    f"{IDLE_SECONDS // 60} minutes after it was last read, unless newer ones need the room. Only "
    "a new call of its tool can give it again."
)
_DEFINITION = {
    "name": conventions.READ_RESULT_TOOL,
    "description": (
        "Reads on in a tool's result that was cut, without running the tool again. "
        "The cut result gives the id and the next offset."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0, "description": "In characters"},
        },
        "required": ["id", "offset"],
    },
    "annotations": own_tool.READ_ONLY,
}


async def _answer(registry: ServerRegistry, call: Call) -> Fields:
    given, store = own_tool.arguments(call, "id", "offset"), registry.sidecar.results
    identifier = own_tool.text(given, "id").strip()
    kept = store.get(identifier)
    if kept is None or not (limit := _part_length(registry, call, kept)):
        raise own_tool.Mistake(_GONE)
    offset = own_tool.whole_number(given, "offset", default=0, least=0, most=kept.text.length)
    store.renew(identifier)
    return results.part(kept.text, identifier, offset, limit)


def _part_length(registry: ServerRegistry, call: Call, kept: Kept) -> int | None:
    """None unless the text is the caller's, and the pod still has the tool that gave it."""
    server = registry.servers.get(kept.server)
    if server is None or kept.reader != paging.reader_of(call, kept.server):
        return None
    grant = server.grant
    alias = kept.tool_name if kept.tool_name in grant.aliases else None
    return None if kept.tool and not grant.terms(kept.tool, alias) else grant.server.max_characters


TOOL = own_tool.OwnTool(lambda _: _DEFINITION, _answer)
