"""A broker with exactly the chart's rights, and a namespace whose pods can select two servers."""

import functools

import pytest

from tests.apiserver.broker.parts import Broker, Team
from tests.proxy.conftest import rig  # noqa: F401
from tests.support.kube.helm import RELEASE, SYSTEM


@pytest.fixture(scope="package")
def new_broker(cluster, tmp_path_factory):
    kubeconfig = cluster.kubeconfig_for(SYSTEM, f"{RELEASE}-broker")
    return functools.partial(Broker, kubeconfig, tmp_path_factory.mktemp("broker"))


@pytest.fixture(scope="package")
def broker(new_broker):
    with new_broker("--max-open=5") as running:
        yield running
        assert "internal error" not in running.output


@pytest.fixture(scope="package")
def api(cluster):
    with cluster.client() as client:
        yield client


@pytest.fixture
def team(namespace, api, broker):
    team = Team(namespace, api, broker)
    team.offer(servers=["files", "mail"], agents={"writer": ["mail"]})
    return team


@pytest.fixture
def pod(team):
    return team.pod()
