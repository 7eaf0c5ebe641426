"""What a worker counts. No label comes from a task, a model or a server."""

from prometheus_client import Counter, Gauge, Histogram

ATTEMPTS = Counter("pillion_agent_attempts", "Attempts at a task, by how they ended", ["outcome"])
RUNNING = Gauge("pillion_agent_running_tasks", "Tasks that this worker holds")
DURATION = Histogram(
    "pillion_agent_attempt_duration_seconds",
    "How long an attempt took",
    buckets=(0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800),
)
TOKENS = Counter("pillion_agent_tokens", "Tokens that the model reported", ["direction"])
CACHED_TOKENS = Counter("pillion_agent_cached_tokens", "Input tokens that were read from a cache")
TOOL_CALLS = Counter("pillion_agent_tool_calls", "Tool calls, by how they ended", ["outcome"])
QUEUE_ERRORS = Counter("pillion_agent_queue_errors", "Redis commands that failed")

# A series that first appears at 1 is invisible to `increase()`.
for _outcome in ("completed", "retried", "dead", "handed_back", "superseded"):
    ATTEMPTS.labels(_outcome)
for _outcome in ("ok", "error"):
    TOOL_CALLS.labels(_outcome)
for _direction in ("input", "output"):
    TOKENS.labels(_direction)
