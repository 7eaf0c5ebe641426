"""The sidecar's own series give the page that Prometheus's client would."""

import random

import prometheus_client as library
from prometheus_client.parser import text_string_to_metric_families

from pillion_runtime.proxy.telemetry import exposition, series

BOUNDS = (0.25, 1, 30)


def samples(page):
    return {
        (family.type, sample.name, *sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(page.decode())
        for sample in family.samples
        if sample.name.startswith("ours_") and not sample.name.endswith("_created")
    }


def test_the_page_is_that_of_the_librarys_own_metrics(monkeypatch):
    monkeypatch.setattr(series, "ALL", [])
    registry, chance = library.CollectorRegistry(), random.Random(0)
    count = series.Counter("ours_calls", "", ("a",))
    held = series.Gauge("ours_held", "", ("a",))
    took = series.Histogram("ours_seconds", "", ("a",), BOUNDS)
    their_count = library.Counter("ours_calls", "", ["a"], registry=registry)
    their_held = library.Gauge("ours_held", "", ["a"], registry=registry)
    their_took = library.Histogram("ours_seconds", "", ["a"], buckets=BOUNDS, registry=registry)
    for _ in range(200):
        label, value = chance.choice(["x", 'y"\n', "gone"]), chance.choice([0, 0.5, 99, *BOUNDS])
        count.add((label,), value)
        their_count.labels(label).inc(value)
        took.observe((label,), value)
        their_took.labels(label).observe(value)
    with held.raised(("x",)), their_held.labels("x").track_inprogress():
        with held.raised(("gone",)), held.raised(("x",)):
            for metric in (count, held, took):
                metric.remove("a", "gone")
        their_count.remove("gone")
        their_took.remove("gone")
        ours = samples(exposition.page([]))
        assert ours == samples(library.generate_latest(registry))
    assert len(ours) == 15
