"""A Query whose target is a Tool: one call, and no model."""

from pillion_core import query_api
from pillion_runtime.agent import clock
from pillion_runtime.agent.errors import PermanentError
from pillion_runtime.agent.models import base, results
from pillion_runtime.agent.settings import AgentSettings, out_of_time
from pillion_runtime.agent.task import Answer, Report, Task
from pillion_runtime.agent.tools.toolbox import Listing

# Far more than a Query can store, so that the sidecar is the one to say how much was cut.
_MAX_CHARACTERS = 8 * query_api.MAX_CONTENT_BYTES


class SingleCall:
    """Stands in for a conversation. The sidecar gives its run that one tool."""

    has_progress = False

    def __init__(
        self, task: Task, listing: Listing, settings: AgentSettings, report: Report
    ) -> None:
        self._task = task
        self._listing = listing
        self._settings = settings
        self._report = report

    async def attempt(self) -> Answer:
        try:
            async with clock.limit(self._settings.timeout, self._report):
                return await self._call()
        except TimeoutError:
            raise out_of_time(self._settings) from None

    async def _call(self) -> Answer:
        if (arguments := base.arguments(self._task.prompt)) is None:
            raise PermanentError("the input is not a JSON object of arguments")
        if (tool := next(iter((await self._listing(False)).values()), None)) is None:
            raise PermanentError("the Tool's server does not offer it")
        result = results.convert(await tool.call(arguments), _MAX_CHARACTERS, self._task.redact)
        if result.is_error:
            # The sidecar has already repeated the call as far as that is safe.
            raise PermanentError(result.text)
        return Answer(result.text, 0, 0)
