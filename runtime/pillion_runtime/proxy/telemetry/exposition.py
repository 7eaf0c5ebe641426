"""The page at `/metrics`. It is imported for the first scrape."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from pillion_runtime.proxy.telemetry import series

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4.encode()

# A gauge that is read at the scrape: its name, meaning and labels, and its values by theirs.
Reading = tuple[str, str, series.Labels, dict[series.Labels, float]]


def page(readings: Iterable[Reading]) -> bytes:
    """The library's own registry holds the metrics of the process."""
    return generate_latest(REGISTRY) + generate_latest(_Collector(readings))


class _Collector:
    """Gives the library the sidecar's series."""

    def __init__(self, readings: Iterable[Reading]) -> None:
        self._readings = readings

    def collect(self) -> Iterator[Metric]:
        yield from map(_family, series.ALL)
        for name, meaning, labels, values in self._readings:
            yield _filled(GaugeMetricFamily(name, meaning, labels=labels), values)


def _family(metric: series.Metric) -> Metric:
    name, meaning, labels = metric.name, metric.meaning, metric.labels
    if isinstance(metric, series.Histogram):
        family = HistogramMetricFamily(name, meaning, labels=labels)
        bounds = [*(str(float(bound)) for bound in metric.bounds), "+Inf"]
        for key, (*counts, total) in metric.series.items():
            family.add_metric(key, [*zip(bounds, accumulate(counts), strict=True)], total)
        return family
    if isinstance(metric, series.Gauge):
        values = {key: running for key, (running,) in metric.series.items()}
        return _filled(GaugeMetricFamily(name, meaning, labels=labels), values)
    return _filled(CounterMetricFamily(name, meaning, labels=labels), metric.series)


def _filled(
    family: CounterMetricFamily | GaugeMetricFamily, values: dict[series.Labels, float]
) -> Metric:
    for key, value in values.items():
        family.add_metric(key, value)
    return family
