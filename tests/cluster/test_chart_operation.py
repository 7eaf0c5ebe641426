"""The installed release: its own test, its privileges, and its restriction to listed namespaces."""

import pytest

from tests.support.kube.helm import RELEASE
from tests.support.kube.manifests import agent_pod
from tests.support.waiting import wait_until

CONFINEMENT = """
import json, os, pillion_core, click
print(json.dumps({
    "root": os.getuid() == 0,
    "readOnly": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    "compiled": all(os.path.exists(m.__spec__.cached) for m in (json, click, pillion_core)),
    "token": os.path.exists("/var/run/secrets/kubernetes.io/serviceaccount/token"),
}))
"""


def test_helm_test_passes(chart):
    done = chart.helm("test", RELEASE, "--timeout=200s")
    assert done.returncode == 0, done.stderr + chart.kubectl.within("pillion-test").report()
    assert "TEST SUITE:     pillion-test" in done.stdout


@pytest.mark.parametrize("component", ["webhook", "controller"])
def test_the_control_plane_is_confined(chart, component):
    seen = chart.kubectl.python(f"deployment/pillion-{component}", CONFINEMENT, container=component)
    token = component == "controller"
    assert seen == {"root": False, "readOnly": True, "compiled": True, "token": token}


@pytest.mark.long
def test_helm_test_fails_when_the_pod_is_not_injected(chart, new_namespace):
    unlabelled = new_namespace(inject=None)
    try:
        chart.upgrade({"test": {"namespace": unlabelled.namespace}})
        assert chart.helm("test", RELEASE, "--timeout=100s").returncode != 0
        assert "did not inject" in unlabelled("logs", "pillion-test")
    finally:
        chart.upgrade()


@pytest.mark.long
def test_a_release_can_be_restricted_to_listed_namespaces(chart, new_namespace):
    listed, other = new_namespace(), new_namespace()
    controller = "--as=system:serviceaccount:pillion-system:pillion-controller"
    try:
        chart.upgrade({"namespaces": [listed.namespace]})
        wait_until(lambda: len(chart.kubectl.items("pods")) == 4, "the old controllers to end")
        listed("delete", "secret", "pillion-config")

        done = chart.helm("test", RELEASE, "--timeout=100s")
        assert done.returncode == 0, done.stderr
        assert listed.secret("pillion-config")
        assert "initContainers" not in other.create(agent_pod(), "--dry-run=server")["spec"]
        assert other.run("auth", "can-i", "get", "secrets", controller).stdout == "no\n"
    finally:
        chart.upgrade()
