"""What one run's model is told of the tools: all of them, or a way to search among them."""

import json
import re
from collections.abc import Mapping

from pillion_core import conventions
from pillion_runtime.agent.models import schemas
from pillion_runtime.agent.models.base import ToolCall, ToolSpec
from pillion_runtime.agent.task import Report
from pillion_runtime.agent.tools.toolbox import Listing, Tool, Warn

# An API's objection that a shorter list might remove.
_ABOUT_THE_LIST = re.compile(r"\btools\b|schema|context|too (?:long|large)", re.IGNORECASE)
# How the APIs point at one definition: "function 'name'", "tools.3.custom" or "tools[3].function".
_BY_NAME = re.compile(r"schema for (?:function|tool) '([\w-]+)'")
_BY_PLACE = re.compile(r"(?:\btools|function_declarations)[.\[](\d{1,6})\]?\.(?!function_decl)")
_MAX_REFUSALS = 1000


class Refusals:
    """Owns the definitions that the model's API has refused, so that no later task sends them."""

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._by_name: dict[str, ToolSpec] = {}

    def add(self, name: str, definition: ToolSpec, why: str) -> None:
        if not self.has(name, definition):
            self._warn(f"going on without the tool {name}: {why}")
        if len(self._by_name) >= _MAX_REFUSALS:
            self._by_name.clear()
        self._by_name[name] = definition

    def has(self, name: str, definition: ToolSpec) -> bool:
        return self._by_name.get(name) == definition


class Offer:
    """Owns a run's tools, and the choice between listing them and searching them."""

    def __init__(
        self,
        listing: Listing,
        max_tools: int | None,
        max_characters: int,
        refusals: Refusals,
        report: Report,
    ) -> None:
        self._listing = listing
        self._max_tools = max_tools
        self._max_characters = max_characters
        self._refusals = refusals
        self._report = report
        # None until search has been asked for. Then, whether the source of the tools has it.
        self._searches: bool | None = None
        self._is_fixed = False
        # All that can be called, and what the model is sent.
        self.tools: Mapping[str, Tool] = {}
        self.shown: dict[str, ToolSpec] = {}

    async def refresh(self, *, is_fixed: bool) -> None:
        """With `is_fixed` the model is sent what it was before. Calls still meet the new list."""
        self._is_fixed = is_fixed
        self.tools = await self._listing(bool(self._searches))
        if not is_fixed:
            self._show()
            if why := self._excess():
                await self._turn_to_search(why)

    def leave_out(self, objection: str) -> bool:
        """Whether the API's objection names a tool, which is then shown no more."""
        name = _tool_named_in(objection, list(self.shown))
        # An API that refuses every tool must fail the task, and not have it answered with none.
        if name is None or self._is_fixed or len(self.shown) == 1:
            return False
        self._refusals.add(name, self.shown.pop(name), objection)
        return True

    async def shorten(self, objection: str) -> bool:
        """Whether the objection may be to the list as a whole, and search has replaced that."""
        if self._is_fixed or not _ABOUT_THE_LIST.search(objection):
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

    def _show(self) -> None:
        listed = {
            name: ToolSpec(tool.description, schemas.portable(tool.schema))
            for name, tool in self.tools.items()
            if tool.is_listed
        }
        taken = {name: each for name, each in listed.items() if not self._refusals.has(name, each)}
        self.shown = taken or listed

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
            self.tools = tools
            self._show()
        return self._searches


def _tool_named_in(objection: str, names: list[str]) -> str | None:
    if (match := _BY_NAME.search(objection)) and match[1] in names:
        return match[1]
    if (match := _BY_PLACE.search(objection)) and int(match[1]) < len(names):
        return names[int(match[1])]
    return None
