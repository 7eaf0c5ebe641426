"""The metrics and the log line of each request to a Model. Neither holds any of its text."""

import time
from dataclasses import dataclass, field
from typing import Literal

from pillion_core import log
from pillion_runtime.proxy.models.usage import Usage
from pillion_runtime.proxy.telemetry.series import Counter, Histogram

_REQUESTS = Counter(
    "pillion_proxy_model_requests", "Requests to Models, by how they ended", ("model", "outcome")
)
_TOKENS = Counter(
    "pillion_proxy_model_tokens",
    "Tokens that providers reported. The cached ones are also among the input",
    ("model", "type"),
)
_DURATION = Histogram(
    "pillion_proxy_model_request_duration_seconds",
    "Time from a request to a Model to the end of its answer",
    ("model",),
    bounds=(0.25, 1, 2.5, 10, 30, 120, 600),
)


@dataclass
class Record:
    """What is known so far of one request."""

    model: str
    operation: str
    outcome: Literal["success", "provider_error", "failed", "cancelled"] = "cancelled"
    # The provider's.
    status: int | None = None
    reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    started: float = field(default_factory=time.monotonic)

    def write(self) -> None:
        seconds, usage = time.monotonic() - self.started, self.usage
        tokens = {"input": usage.input, "output": usage.output, "cached": usage.cached}
        _REQUESTS.add((self.model, self.outcome))
        _DURATION.observe((self.model,), seconds)
        for type, count in tokens.items():
            _TOKENS.add((self.model, type), count)
        log.info(
            "model request",
            model=self.model,
            operation=self.operation,
            outcome=self.outcome,
            status=self.status,
            reason=self.reason,
            duration_ms=round(seconds * 1000),
            **{f"{type}_tokens": count for type, count in tokens.items()},
        )
