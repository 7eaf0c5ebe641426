import contextlib

import pytest

from tests.cluster.approval.team import Team, enable_broker
from tests.support.kube.namespaces import namespaces


@pytest.fixture(scope="package")
def standing_team(request, cluster, chart):
    failures = request.session.testsfailed
    try:
        enable_broker(chart)
        with (
            namespaces(chart.kubectl, lambda: request.session.testsfailed > failures) as new,
            contextlib.closing(Team(cluster, new(), ("agent", "other"))) as team,
        ):
            yield team
    finally:
        chart.upgrade()


@pytest.fixture
def team(standing_team, cluster):
    """The team, with an empty ledger and no pending request."""
    standing_team.kubectl("delete", "toolapprovals", "--all")
    standing_team.forget()
    return standing_team
