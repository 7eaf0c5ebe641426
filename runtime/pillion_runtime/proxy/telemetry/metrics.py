"""The counters of calls. Labels come from the config alone, never from an agent or a server."""

from contextlib import AbstractContextManager

from pillion_runtime.proxy.telemetry.series import Counter, Gauge, Histogram

_CALLS = Counter("pillion_proxy_tool_calls", "Tool calls, by how they ended", ("server", "outcome"))
_DURATION = Histogram(
    "pillion_proxy_tool_call_duration_seconds",
    "Time from a tool call to its answer, with queueing and retries but no wait for approval",
    ("server",),
    bounds=(0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120),
)
_RETRIES = Counter(
    "ark_mcp_tool_call_retries",
    "Scheduled retries (transient_error), and how each retried call ended",
    ("result", "server"),
)

_HELD = Gauge("pillion_proxy_held_calls", "Calls that are waiting for approval", ("server",))
_APPROVALS = Counter(
    "pillion_proxy_approvals", "Calls that were held, by how the wait ended", ("server", "result")
)


class ServerMetrics:
    """Owns one server's series, which leave with it."""

    def __init__(self, server: str) -> None:
        self._server = server

    def count_call(self, outcome: str, seconds: float) -> None:
        _CALLS.add((self._server, outcome))
        _DURATION.observe((self._server,), seconds)

    def count_retry(self, result: str) -> None:
        _RETRIES.add((result, self._server))

    def holding(self) -> AbstractContextManager[None]:
        return _HELD.raised((self._server,))

    def count_approval(self, result: str) -> None:
        _APPROVALS.add((self._server, result))

    def remove(self) -> None:
        for metric in (_CALLS, _DURATION, _RETRIES, _HELD, _APPROVALS):
            metric.remove("server", self._server)
