"""The broker's metrics. They have a registry of their own, which lacks the controller's."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

_PREFIX = "pillion_broker"

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

REQUESTS = Counter(
    f"{_PREFIX}_requests", "Sidecars' requests, by ok or refusal.", ["result"], registry=REGISTRY
)
APPROVALS = Counter(
    f"{_PREFIX}_approvals",
    "Requests that this replica moved into each phase.",
    ["phase"],
    registry=REGISTRY,
)
PENDING = Gauge(
    f"{_PREFIX}_approvals_pending",
    "Calls that wait for a decision. Every replica reports all of them.",
    ["approval_namespace"],
    registry=REGISTRY,
)
QUERIES_QUEUED = Gauge(
    f"{_PREFIX}_queries_queued",
    "Queries that wait for an executor. Every replica reports all of them.",
    ["query_namespace"],
    registry=REGISTRY,
)
LEASES_EXPIRED = Counter(
    f"{_PREFIX}_query_leases_expired",
    "Runs that this replica gave up, because their executor stopped responding.",
    registry=REGISTRY,
)
NOTIFICATIONS = Counter(
    f"{_PREFIX}_notifications", "Messages to the webhook.", ["result"], registry=REGISTRY
)
LOGINS = Counter(
    f"{_PREFIX}_logins", "Users' logins, by how they ended.", ["result"], registry=REGISTRY
)
REFRESHES = Counter(
    f"{_PREFIX}_refreshes", "Attempts to refresh a user's token.", ["result"], registry=REGISTRY
)
CERTIFICATE_EXPIRY = Gauge(
    f"{_PREFIX}_certificate_expiry_timestamp_seconds",
    "When the serving certificate ends.",
    registry=REGISTRY,
)
CERTIFICATE_RELOADS = Counter(
    f"{_PREFIX}_certificate_reloads", "Changes of its files.", ["result"], registry=REGISTRY
)
