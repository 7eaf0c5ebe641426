"""The webhook's metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

ADMISSIONS = Counter(
    "pillion_webhook_admissions", "Admission requests, by result.", ["result"], registry=REGISTRY
)
DURATION = Histogram(
    "pillion_webhook_admission_duration_seconds",
    "Time from a request's arrival to its answer.",
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5),
    registry=REGISTRY,
)
CERTIFICATE_EXPIRY = Gauge(
    "pillion_webhook_certificate_expiry_timestamp_seconds",
    "When the certificate in use expires.",
    registry=REGISTRY,
)
CERTIFICATE_RELOADS = Counter(
    "pillion_webhook_certificate_reloads",
    "Changes of the certificate's files, by whether they could be used.",
    ["result"],
    registry=REGISTRY,
)

# A series that starts at zero lets an alert see its first increase.
for _result in ("injected", "skipped", "allowed", "refused", "invalid", "error"):
    ADMISSIONS.labels(_result)
for _result in ("ok", "failed"):
    CERTIFICATE_RELOADS.labels(_result)
