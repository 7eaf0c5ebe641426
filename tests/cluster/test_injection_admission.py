"""What the real API server admits and refuses with the chart installed. No pod here starts."""

import json

import pytest

from tests.support.kube.manifests import agent_pod, container, pod

CONFIG = {"name": "pillion-config"}
OPTED_OUT = {"pillion.dev/inject": "disabled"}


@pytest.fixture(scope="module")
def spaces(new_module_namespace):
    return {mode: new_module_namespace(mode) for mode in ("enabled", "opt-in", None)}


def attempt(kubectl, manifest):
    return kubectl.run(
        "create", "-f", "-", "-ojson", "--dry-run=server", input=json.dumps(manifest)
    )


def admitted(kubectl, manifest):
    return kubectl.create(manifest, "--dry-run=server")


def has_sidecar(found):
    return [each["name"] for each in found["spec"].get("initContainers", [])] == ["pillion-proxy"]


@pytest.mark.parametrize(
    ("mode", "injected"), [("enabled", [None, "enabled"]), ("opt-in", ["enabled"]), (None, [])]
)
def test_the_two_labels_decide_which_pods_are_injected(spaces, mode, injected):
    for label in (None, "enabled", "disabled"):
        found = admitted(spaces[mode], agent_pod(labels=label and {"pillion.dev/inject": label}))
        assert has_sidecar(found) == (label in injected), label
        assert ("pillion.dev/injected" in found["metadata"].get("labels", {})) == (
            label in injected
        )


def test_a_typo_is_refused_with_its_fix(spaces):
    done = attempt(spaces["enabled"], agent_pod(annotations={"pillion.dev/server": "docs"}))
    assert "did you mean pillion.dev/servers?" in done.stderr
    done = attempt(spaces["opt-in"], agent_pod(labels={"pillion.dev/inject": "true"}))
    assert "must be enabled or disabled" in done.stderr


def test_fields_that_the_webhook_does_not_know_are_untouched(spaces):
    agent = container("agent", "true")
    agent["resizePolicy"] = [{"resourceName": "cpu", "restartPolicy": "NotRequired"}]
    manifest = pod(
        "new",
        agent,
        schedulingGates=[{"name": "example.test/quota"}],
        resources={"limits": {"cpu": "100m", "memory": "200Mi"}},
        automountServiceAccountToken=False,
    )
    plain, injected = (admitted(spaces[mode], manifest)["spec"] for mode in (None, "enabled"))
    del injected["initContainers"], injected["volumes"], injected["containers"][0]["env"]
    assert injected == plain


def test_an_admitted_pod_is_admitted_again_unchanged(spaces):
    once = admitted(spaces["enabled"], agent_pod(annotations={"pillion.dev/servers": "docs"}))
    assert has_sidecar(once)
    assert admitted(spaces["enabled"], once)["spec"] == once["spec"]


@pytest.mark.parametrize(
    ("spec", "why"),
    [({"hostNetwork": True}, "hostNetwork"), ({"os": {"name": "windows"}}, "Windows")],
)
def test_a_pod_that_cannot_have_a_sidecar_gets_a_warning(spaces, spec, why):
    done = attempt(spaces["enabled"], pod("a", {"name": "a", "image": "a"}, **spec))
    assert not has_sidecar(json.loads(done.stdout))
    assert "Warning: Pillion: no sidecar was added" in done.stderr
    assert why in done.stderr


def with_agent(fields, **options):
    return pod("a", container("agent", "true") | fields, **options)


@pytest.mark.parametrize(
    ("manifest", "way_out"),
    [
        (with_agent({}, shareProcessNamespace=True), "pillion.dev/inject: disabled"),
        (with_agent({"volumeMounts": [CONFIG | {"mountPath": "/c"}]}), "remove its mount"),
        (with_agent({"ports": [{"containerPort": 7411}]}), "pillion.dev/proxy-port"),
    ],
    ids=["processes", "volume", "port"],
)
def test_a_pod_that_clashes_with_the_sidecar_is_refused(spaces, manifest, way_out):
    done = attempt(spaces["enabled"], manifest)
    assert done.returncode != 0
    assert way_out in done.stderr


MOUNT = {"volumeMounts": [{"name": "c", "mountPath": "/c"}]}
READERS = {
    "volume": (MOUNT, [{"name": "c", "secret": {"secretName": "pillion-config"}}]),
    "projected": (MOUNT, [{"name": "c", "projected": {"sources": [{"secret": CONFIG}]}}]),
    "env": ({"env": [{"name": "C", "valueFrom": {"secretKeyRef": CONFIG | {"key": "k"}}}]}, []),
    "envFrom": ({"envFrom": [{"secretRef": CONFIG}]}, []),
}


@pytest.mark.parametrize("reader", READERS)
def test_opting_out_does_not_open_the_config_secret(spaces, reader):
    fields, volumes = READERS[reader]
    for mode, labels in (("enabled", OPTED_OUT), ("opt-in", {})):
        done = attempt(spaces[mode], with_agent(fields, volumes=volumes, labels=labels))
        assert done.returncode != 0
        assert 'the Secret "pillion-config"' in done.stderr


def test_a_sidecar_from_another_repository_is_refused(spaces):
    forged = admitted(spaces["enabled"], agent_pod())
    forged["metadata"]["labels"] |= OPTED_OUT
    forged["spec"]["initContainers"][0]["image"] = "localhost/stranger/pillion-runtime:test"
    assert "is not Pillion's sidecar" in attempt(spaces["enabled"], forged).stderr
