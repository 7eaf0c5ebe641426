"""What one run's model is told of the tools: all of them, or a way to search among them."""

import json
import re
from collections.abc import Mapping

from pillion_core import conventions
from pillion_runtime.agent.errors import RequestRefusedError
from pillion_runtime.agent.models.base import ToolCall, ToolSpec
from pillion_runtime.agent.task import Report
from pillion_runtime.agent.tools.toolbox import Listing, Tool

# An API's objection that a shorter list might remove.
_ABOUT_THE_LIST = re.compile(r"\btools\b|schema|context|too (?:long|large)", re.IGNORECASE)


class Offer:
    """Owns a run's tools, and the choice between listing them and searching them."""

    def __init__(
        self, listing: Listing, max_tools: int | None, max_characters: int, report: Report
    ) -> None:
        self._listing = listing
        self._max_tools = max_tools
        self._max_characters = max_characters
        self._report = report
        # None until search has been asked for. Then, whether the source of the tools has it.
        self._searches: bool | None = None
        # All that can be called, and what the model is sent.
        self.tools: Mapping[str, Tool] = {}
        self.shown: Mapping[str, ToolSpec] = {}

    async def refresh(self) -> None:
        self._take(await self._listing(bool(self._searches)))
        if why := self._excess():
            await self._turn_to_search(why)

    async def give_way(self, refusal: RequestRefusedError) -> bool:
        """Changes what is shown, if the API may have objected to that. False if nothing changed."""
        if not _ABOUT_THE_LIST.search(str(refusal)):
            return False
        return await self._turn_to_search("the model's API refused the list")

    def meant_by(self, call: ToolCall) -> ToolCall:
        """A call by way of the search's tool counts as that of the real one, whose hints apply."""
        given = call.arguments or {}
        if call.name == conventions.CALL_TOOL and given.keys() <= {"name", "arguments"}:
            name, arguments = given.get("name"), given.get("arguments", {})
            if isinstance(name, str) and name in self.tools and isinstance(arguments, dict):
                return ToolCall(call.id, name, arguments)
        return call

    def _take(self, tools: Mapping[str, Tool]) -> None:
        self.tools = tools
        self.shown = {name: tool for name, tool in tools.items() if tool.is_listed}

    def _excess(self) -> str | None:
        if self._max_tools and len(self.shown) > self._max_tools:
            return f"{len(self.shown)} tools are more than the model's API takes"
        definitions = [(name, each.description, each.schema) for name, each in self.shown.items()]
        size = len(json.dumps(definitions, ensure_ascii=False, separators=(",", ":")))
        if size > self._max_characters:
            return f"the tools take {size} characters (AGENT_MAX_TOOL_LIST_CHARACTERS)"
        return None

    async def _turn_to_search(self, why: str) -> bool:
        if self._searches is not None or conventions.SEARCH_TOOL in self.tools:
            return False
        tools = await self._listing(True)
        self._searches = conventions.SEARCH_TOOL in tools
        if self._searches:
            self._report(f"using tool search: {why}")
            self._take(tools)
        return self._searches
