"""The added containers' sizes. tests/apiserver has what the API server makes of them."""

import pytest
from msgspec.structs import replace

from tests.webhook.build import SETTINGS, container, decide, inject, pod, proxy

SIZE = {"cpu": "250m", "memory": "1Gi"}
GUARANTEED = container(resources={"limits": SIZE, "requests": {"cpu": 0.25, "memory": "1024Mi"}})
USUAL = proxy(inject(pod()))["resources"]


@pytest.mark.parametrize(
    ("ask", "defaults", "size"),
    [
        ({}, USUAL, {"cpu": "500m", "memory": "384Mi"}),
        ({"proxy-cpu-limit": "2"}, USUAL, {"cpu": "2", "memory": "384Mi"}),
        ({}, {"limits": {"cpu": "200m", "memory": "1Gi"}}, {"cpu": "200m", "memory": "1Gi"}),
        ({}, {"requests": {"cpu": 2}, "limits": {"memory": "1Gi"}}, {"cpu": "2", "memory": "1Gi"}),
    ],
)
def test_the_sidecar_of_a_guaranteed_pod_requests_its_limits(ask, defaults, size):
    injected = inject(pod(GUARANTEED, ask=ask), replace(SETTINGS, resources=defaults))
    assert proxy(injected)["resources"] == {"requests": size, "limits": size}


def test_an_annotation_that_costs_the_class_is_obeyed_with_a_warning():
    raw = pod(GUARANTEED, ask={"proxy-cpu-request": "100m"})
    [warning] = decide(raw).warnings
    assert "loses its Guaranteed QoS class" in warning
    assert proxy(inject(raw))["resources"] == USUAL


@pytest.mark.parametrize(
    "other",
    [{}, {"limits": SIZE, "requests": {"cpu": "10m"}}, {"limits": {"cpu": 0, "memory": "much"}}],
)
def test_no_other_pod_pays_for_it(other):
    raw = pod(GUARANTEED, initContainers=[container("first", resources=other)])
    assert (proxy(inject(raw))["resources"], decide(raw).warnings) == (USUAL, [])


@pytest.mark.parametrize(
    ("limit", "request_"), [("1536Mi", "384Mi"), ("200Mi", "96Mi"), ("1e99", "9" * 18 + "Mi")]
)
def test_a_default_request_rises_with_its_limit(limit, request_):
    size = proxy(inject(pod(ask={"proxy-memory-limit": limit})))["resources"]
    assert size["requests"]["memory"] == request_
