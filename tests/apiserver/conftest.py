"""A real API server with no node, for a controller that runs as a process."""

import pytest

from tests.support.kube.control_plane import ControlPlane
from tests.support.kube.helm import RELEASE, SYSTEM, template
from tests.support.kube.namespaces import namespaces

ACCESS_KINDS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
POLICY_KINDS = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
# These addresses only turn on the chart's parts for users. No process gets them.
BROKER = {
    "enabled": True,
    "userIssuers": [{"issuer": "https://127.0.0.1", "audiences": ["chat"], "clientID": "pillion"}],
    "loginURL": "https://127.0.0.1",
}


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """The control plane, with the chart's CRDs, RBAC and admission policies."""
    with (
        ControlPlane(tmp_path_factory.mktemp("apiserver")) as plane,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("KUBECONFIG", str(plane.kubeconfig))
        system = plane.kubectl.new_namespace(None, name=SYSTEM)
        kinds = ("CustomResourceDefinition", *ACCESS_KINDS, *POLICY_KINDS)
        objects = template({"broker": BROKER}, "--skip-tests")
        system.apply(*(item for item in objects if item["kind"] in kinds))
        system.apply(*(item for item in objects if item["metadata"]["name"].endswith("broker-key")))
        system("wait", "--for=condition=Established", "crd", "--all")
        yield plane


@pytest.fixture(scope="package")
def kubectl(cluster):
    return cluster.kubectl


@pytest.fixture(scope="package")
def controller_kubeconfig(cluster):
    """Exactly the rights that the chart gives the controller."""
    return cluster.kubeconfig_for(SYSTEM, f"{RELEASE}-controller")


@pytest.fixture
def new_namespace(kubectl):
    with namespaces(kubectl) as new:
        yield new


@pytest.fixture
def namespace(new_namespace):
    """kubectl in a fresh namespace that is labelled for injection."""
    return new_namespace()
