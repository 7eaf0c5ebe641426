"""Whether a request's caller finds tools by search, and so has not been shown them in a list."""

from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.settings import Settings


def is_on(call: Call, settings: Settings) -> bool:
    """The request's own choice, or else the pod's, which concerns the aggregate list alone."""
    if call.tool_search is not None:
        return call.tool_search
    return settings.tool_search and call.caller.route is None
