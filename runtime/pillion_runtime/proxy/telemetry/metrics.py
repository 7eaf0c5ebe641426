"""The counters of calls. Labels come from the config alone, never from an agent or a server."""

from contextlib import AbstractContextManager

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_CALLS = Counter("pillion_proxy_tool_calls", "Tool calls, by how they ended", ["server", "outcome"])
_DURATION = Histogram(
    "pillion_proxy_tool_call_duration_seconds",
    "Time from a tool call to its answer, with queueing and retries but no wait for approval",
    ["server"],
    buckets=(0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120),
)
_RETRIES = Counter(
    "ark_mcp_tool_call_retries",
    "Scheduled retries (transient_error), and how each retried call ended",
    ["result", "server"],
)

_HELD = Gauge("pillion_proxy_held_calls", "Calls that are waiting for approval", ["server"])
_APPROVALS = Counter(
    "pillion_proxy_approvals", "Calls that were held, by how the wait ended", ["server", "result"]
)


class ServerMetrics:
    """Owns one server's series, which leave with it."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._calls: dict[str, Counter] = {}
        self._duration: Histogram | None = None

    def count_call(self, outcome: str, seconds: float) -> None:
        if outcome not in self._calls:
            self._calls[outcome] = _CALLS.labels(self._server, outcome)
        self._calls[outcome].inc()
        self._duration = self._duration or _DURATION.labels(self._server)
        self._duration.observe(seconds)

    def count_retry(self, result: str) -> None:
        _RETRIES.labels(result, self._server).inc()

    def holding(self) -> AbstractContextManager[None]:
        return _HELD.labels(self._server).track_inprogress()

    def count_approval(self, result: str) -> None:
        _APPROVALS.labels(self._server, result).inc()

    def remove(self) -> None:
        for metric in (_CALLS, _DURATION, _RETRIES, _HELD, _APPROVALS):
            metric.remove_by_labels({"server": self._server})
