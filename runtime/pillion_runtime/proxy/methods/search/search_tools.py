"""`pillion__search_tools`: gives the whole definitions of the tools that best fit a query."""

from collections.abc import Mapping

from pillion_core import conventions
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import own_tool
from pillion_runtime.proxy.methods import catalogs
from pillion_runtime.proxy.methods.search import index, shelves
from pillion_runtime.proxy.methods.search.shelves import Shelf
from pillion_runtime.proxy.servers.registry import ServerRegistry

DEFAULT_LIMIT = 5
MAX_LIMIT = 50
# Of the servers' names together, which keeps the first list small however many there are.
MAX_NAMES_CHARACTERS = 1600

_NOTHING_FOUND = "No tool matches. Try other words for the action, or a server's name."
_SCHEMA = {
    "type": "object",
    "properties": {
        "query": {
            "type": "string",
            "description": "Words for the action and its object, such as: create github issue",
        },
        "limit": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT},
    },
    "required": ["query"],
}


def _definition(servers: list[str]) -> Mapping[str, object]:
    return {
        "name": conventions.SEARCH_TOOL,
        "description": (
            "Finds tools by keywords, and gives their definitions, best first. Most tools are not "
            "in your list, so search before you conclude that there is none for a task. Call one "
            f"with {conventions.CALL_TOOL}. {_servers(servers)}"
        ),
        "inputSchema": _SCHEMA,
        "annotations": own_tool.READ_ONLY,
    }


def _servers(names: list[str]) -> str:
    if not names:
        return "No server offers tools at present."
    listed = ", ".join(names)
    if len(listed) > MAX_NAMES_CHARACTERS:
        fitting = listed[: MAX_NAMES_CHARACTERS + 1].split(",")[:-1]
        listed = f"{','.join(fitting)} and {len(names) - len(fitting)} more"
    return f"The tools come from these servers: {listed}."


async def _answer(registry: ServerRegistry, call: Call) -> Fields:
    given = own_tool.arguments(call, "query", "limit")
    query = own_tool.text(given, "query")
    limit = own_tool.whole_number(given, "limit", default=DEFAULT_LIMIT, least=1, most=MAX_LIMIT)
    tools = [
        catalogs.definition(*shelf.entries[place], shelf.grant, call.caller)
        for shelf, place in _ranked(await shelves.current(registry, call), query, limit)
    ]
    found = wire.raw({"tools": tools})
    texts = [str(found, "utf-8", "replace"), *([] if tools else [_NOTHING_FOUND])]
    return {**own_tool.content(*texts), "structuredContent": found}


def _ranked(among: list[Shelf], query: str, limit: int) -> list[tuple[Shelf, int]]:
    """A query that is a tool's very name finds that tool first."""
    name = query.strip()
    exact = [(shelf, shelf.places[name]) for shelf in among if name in shelf.places]
    best = index.best([shelf.segment for shelf in among], query, limit)
    return list(dict.fromkeys(exact + [(among[shelf], place) for shelf, place in best]))[:limit]


TOOL = own_tool.OwnTool(_definition, _answer)
