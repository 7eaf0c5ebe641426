"""One cluster for the whole run, with the chart installed as a user would install it."""

import pytest

from tests.support import mirror
from tests.support.kube.helm import SYSTEM, Release
from tests.support.kube.manifests import RESTRICTED
from tests.support.kube.namespaces import namespaces
from tests.support.kube.node import NODE_IP, RUNNER_IMAGE, RUNTIME_IMAGE, WEBHOOK_IMAGE, Cluster


def _image(reference):
    return {"image": dict(zip(("repository", "tag"), reference.split(":"), strict=True))}


_MIRROR_PORT = 4873
_MIRROR = f"http://{NODE_IP}:{_MIRROR_PORT}"
# The one node may have two cores, on which the chart's CPU requests would leave room for few pods.
_SMALL = {"resources": {"requests": {"cpu": "10m"}}}
VALUES = {
    "webhook": _image(WEBHOOK_IMAGE) | _SMALL,
    "controller": _SMALL,
    "broker": _SMALL,
    "runtime": _image(RUNTIME_IMAGE) | _SMALL,
    "runner": _image(RUNNER_IMAGE)
    | _SMALL
    | {"npmRegistry": f"{_MIRROR}/npm", "pypiIndex": f"{_MIRROR}/pypi"},
    "tls": {"provider": "self-signed"},
}


def pytest_collection_modifyitems(items):
    # The first test would otherwise pay for the cluster's start out of its own time limit.
    for item in items:
        if "cluster" in item.fixturenames and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(240, func_only=True))


@pytest.fixture(scope="package")
def cluster():
    with Cluster() as started, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(started.kubeconfig))
        yield started


@pytest.fixture(scope="package")
def kubectl(cluster):
    return cluster.kubectl


@pytest.fixture(scope="package")
def chart(kubectl):
    """The release. A test that upgrades it ends with `chart.upgrade()`, which restores it."""
    kubectl.new_namespace(None, name=SYSTEM, labels=RESTRICTED)
    release = Release(kubectl, VALUES)
    release.upgrade()
    return release


@pytest.fixture(scope="package")
def packages(cluster):
    """The package mirror that the chart's values name."""
    with mirror.serving(NODE_IP, _MIRROR_PORT):
        yield


def _namespaces(request, chart):
    failures = request.session.testsfailed

    def failed():
        return request.session.testsfailed > failures

    with namespaces(chart.kubectl, failed) as new:
        yield new
    if failed():
        print(chart.kubectl.report())


@pytest.fixture
def new_namespace(request, chart):
    yield from _namespaces(request, chart)


@pytest.fixture(scope="module")
def new_module_namespace(request, chart):
    """For pods that the tests of one module share."""
    yield from _namespaces(request, chart)


@pytest.fixture
def namespace(new_namespace):
    """kubectl in a fresh namespace that is labelled for injection."""
    return new_namespace()
