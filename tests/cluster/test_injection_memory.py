"""The chart's memory limit is enough for the sidecar."""

import pytest

from benchmarks.cluster import memory_limit
from benchmarks.cluster.upstream import Upstream
from pillion_webhook.inject.resources import amount


@pytest.mark.long
def test_concurrent_results_of_the_largest_size_do_not_kill_the_sidecar(namespace):
    with Upstream(tools=2) as upstream:
        result = memory_limit.measure(namespace, upstream)
    pod = namespace.get("pod", "agent")
    limit = pod["spec"]["initContainers"][0]["resources"]["limits"]["memory"]
    assert result["limit_mib"] == amount(limit) / 2**20
    assert result["calls"] == memory_limit.CALLS
    assert pod["status"]["initContainerStatuses"][0]["restartCount"] == 0
