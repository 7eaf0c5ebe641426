"""The controller's own metrics. No label holds an object's name, so their number is fixed."""

from prometheus_client import Counter, Gauge, Histogram

_PREFIX = "pillion_controller"

LEADER = Gauge(f"{_PREFIX}_leader", "1 on the replica that holds the Lease.")
SERVERS = Gauge(f"{_PREFIX}_mcpservers", "MCPServers by their Available status.", ["available"])
PROBES = Counter(f"{_PREFIX}_probes", "Probes of MCP servers.", ["result"])
PROBE_SECONDS = Histogram(f"{_PREFIX}_probe_duration_seconds", "How long probes took.")
RECONCILES = Counter(f"{_PREFIX}_reconciles", "Runs of each loop.", ["loop", "result"])
BACKLOG = Gauge(f"{_PREFIX}_backlog", "Objects that wait for a loop or are in it.", ["loop"])
WRITES = Counter(f"{_PREFIX}_api_writes", "Write requests to the API server.", ["kind"])
WATCH_ERRORS = Counter(f"{_PREFIX}_watch_errors", "Lists and watches that failed.", ["kind"])
