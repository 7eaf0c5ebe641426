import contextlib

import pytest

from tests.cluster.approval.team import Team, enable_broker
from tests.oidc.provider import CLIENT_SECRET, Oidc
from tests.support.kube import manifests
from tests.support.kube.namespaces import namespaces

# The cluster has a network of its own, so no other program has this port.
LOGIN_PORT = 8081
LOGIN_URL = f"http://127.0.0.1:{LOGIN_PORT}"
TOKEN_SECONDS = 10


@pytest.fixture(scope="package")
def oidc(cluster):
    """The users' issuer, and the provider of the servers that they log in to."""
    with Oidc(cluster.address, LOGIN_URL, lifetime=TOKEN_SECONDS) as running:
        yield running


@pytest.fixture(scope="package")
def broker(chart, oidc):
    """The release has the broker, which takes approvals and users."""
    chart.kubectl.apply(manifests.secret("sign-in", {"client_secret": CLIENT_SECRET}))
    issuer = oidc.trust | {"clientSecretRef": {"name": "sign-in"}}
    try:
        enable_broker(chart, userIssuers=[issuer], loginURL=LOGIN_URL)
        yield
    finally:
        chart.upgrade()


@pytest.fixture(scope="package")
def standing_team(request, cluster, chart, broker):
    failures = request.session.testsfailed
    with (
        namespaces(chart.kubectl, lambda: request.session.testsfailed > failures) as new,
        contextlib.closing(Team(cluster, new(), ("agent", "other"))) as team,
    ):
        yield team


@pytest.fixture
def team(standing_team, cluster):
    """The team, with an empty ledger and no pending request."""
    standing_team.kubectl("delete", "toolapprovals", "--all")
    standing_team.forget()
    return standing_team
