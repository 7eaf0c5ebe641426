"""Nothing but the proxy gets at the config Secret, and a real copy of a pod is still welcome."""

import copy

import msgspec
import pytest

from pillion_webhook.inject import admission
from pillion_webhook.inject.skips import Skip
from tests.webhook.build import (
    CONFIG_VOLUME,
    SETTINGS,
    container,
    decide,
    inject,
    pod,
    proxy,
    refusal,
    review,
)

CONFIG = {"name": "pillion-config"}
MOUNTING = container(volumeMounts=[{"name": "stolen", "mountPath": "/c"}])
PROJECTED = {"name": "stolen", "projected": {"sources": [{"configMap": {}}, {"secret": CONFIG}]}}
READERS = {
    "volume": {"containers": [MOUNTING], "volumes": [CONFIG_VOLUME]},
    "projected": {"containers": [MOUNTING], "volumes": [PROJECTED]},
    "init": {"initContainers": [MOUNTING | {"name": "first"}], "volumes": [CONFIG_VOLUME]},
    "namesake": {"containers": [MOUNTING | {"name": "pillion-proxy"}], "volumes": [CONFIG_VOLUME]},
    "env": {"containers": [container(env={"C": {"secretKeyRef": CONFIG}})]},
    "envFrom": {"containers": [container(envFrom=[{"secretRef": CONFIG}])]},
}
DODGES = {
    "none": {},
    "opted out": {"labels": {"pillion.dev/inject": "disabled"}},
    "marked as injected": {"labels": {"pillion.dev/injected": "true"}},
    "host network": {"hostNetwork": True},
    "windows": {"os": {"name": "windows"}},
}


def validate(raw, old=None):
    body = review(raw, operation="UPDATE" if old else "CREATE", oldObject=old)
    return admission.answer(msgspec.json.encode(body), admission.validate, SETTINGS)


@pytest.mark.parametrize("dodge", DODGES)
@pytest.mark.parametrize("reader", READERS)
def test_a_container_that_reads_the_secret_is_refused(reader, dodge):
    raw = pod(**READERS[reader], **DODGES[dodge])
    assert 'the Secret "pillion-config"' in refusal(raw)
    assert validate(raw).reason == refusal(raw)


@pytest.mark.parametrize(
    ("raw", "way_out"),
    [
        (pod(container(volumeMounts=[CONFIG])), "remove its mount"),
        (pod(volumes=[CONFIG | {"emptyDir": {}}]), "rename yours"),
        (pod(container("pillion-proxy")), "rename yours"),
        (pod(shareProcessNamespace=True), "pillion.dev/inject: disabled"),
        (pod(hostPID=True), "pillion.dev/inject: disabled"),
    ],
)
def test_a_pod_that_would_lay_the_sidecar_open_is_refused_unless_it_opts_out(raw, way_out):
    assert way_out in refusal(raw)
    opted_out = raw | {"metadata": {"labels": {"pillion.dev/inject": "disabled"}}}
    assert decide(opted_out).skipped == Skip.DISABLED


def test_the_injected_label_does_not_stand_in_for_a_sidecar():
    assert proxy(inject(pod(labels={"pillion.dev/injected": "true"})))


COPY_OUT = {"exec": {"command": ["cp", "/etc/pillion/config.json", "/shared"]}}


@pytest.mark.parametrize("labels", [{}, {"pillion.dev/inject": "disabled"}])
@pytest.mark.parametrize(
    "change",
    [
        {"image": "agent:1"},
        {"command": ["sh"]},
        {"command": None},
        {"args": ["run", "-f", "a", "--", "sh"]},
        {"restartPolicy": None},
        {"lifecycle": {"postStart": COPY_OUT}},
        {"startupProbe": COPY_OUT},
        {"livenessProbe": COPY_OUT},
        {"workingDir": "/shared"},
        {"env": [{"name": "PYTHONPATH", "value": "/shared"}]},
        {"envFrom": [{"configMapRef": {"name": "a"}}]},
        {"volumeMounts": [{"name": "code", "mountPath": "//tmp/../opt/pillion/"}]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_forged_sidecar_is_refused(change, labels):
    forged = inject(pod())
    forged["metadata"]["labels"] |= labels
    proxy(forged).update(change)
    assert "is not Pillion's sidecar" in refusal(forged)


@pytest.mark.parametrize("field", ["shareProcessNamespace", "hostPID", "hostNetwork"])
def test_a_copy_cannot_share_namespaces_with_its_sidecar(field):
    copied = inject(pod())
    copied["spec"][field] = True
    assert refusal(copied).startswith(field)


def test_other_webhooks_edits_to_the_sidecar_stay():
    edited = inject(pod(ask={"servers": "docs", "proxy-cpu-limit": "2"}))
    sidecar = proxy(edited)
    sidecar["image"] = "mirror.example:5000/cache/pillion-runtime:1.0@sha256:abc"
    sidecar["resources"] = {"limits": {"cpu": "3"}}
    sidecar["env"].append({"name": "AWS_REGION", "value": "eu-west-1"})
    sidecar["volumeMounts"].append({"name": "token", "mountPath": "/var/run/secrets/token"})
    assert decide(edited).skipped == Skip.ALREADY_INJECTED
    del edited["metadata"]
    assert decide(edited).skipped == Skip.ALREADY_INJECTED


@pytest.mark.parametrize(
    ("image", "is_trusted"),
    [
        ("registry.example/tools/pillion-runtime:0.9", True),
        ("mirror.example/tools/pillion-runtime:1.2.3", True),
        ("stranger.example/tools/pillion-runtime:1.2.3", False),
        ("registry.example/tools/pillion-runtime:1/x:1", False),
    ],
)
def test_the_operator_says_which_repositories_a_copy_may_use(image, is_trusted):
    strict = msgspec.structs.replace(SETTINGS, trusted_repositories=("mirror.example/*",))
    copied = inject(pod())
    proxy(copied)["image"] = image
    if is_trusted:
        assert decide(copied, strict).skipped == Skip.ALREADY_INJECTED
    else:
        assert "trustedRepositories" in refusal(copied, strict)


def test_a_copy_without_init_containers_gets_its_sidecar_back():
    injected = inject(pod(ask={"servers": "docs"}))
    stripped = copy.deepcopy(injected)
    del stripped["spec"]["initContainers"]
    assert inject(stripped) == injected


@pytest.mark.parametrize("ask", [{"servers": "docs"}, {"agent": "reader"}])
def test_a_copy_whose_annotation_narrows_its_sidecar_is_refused(ask):
    copied = inject(pod(ask={"servers": "docs,github"}))
    copied["metadata"] = pod(ask=ask)["metadata"]
    assert "differs from the pod's annotation" in refusal(copied)


@pytest.mark.parametrize(
    ("debugger", "result"),
    [
        ({"targetContainerName": "agent"}, "allowed"),
        ({"targetContainerName": "pillion-proxy"}, "refused"),
        ({"volumeMounts": [CONFIG]}, "refused"),
        ({"envFrom": [{"secretRef": CONFIG}]}, "refused"),
    ],
)
def test_an_ephemeral_container_is_judged_and_the_running_sidecar_is_not(debugger, result):
    running = inject(pod())
    proxy(running)["image"] = "rewritten.example/by-another-webhook:1"
    debugged = copy.deepcopy(running)
    debugged["spec"]["ephemeralContainers"] = [container("debugger", **debugger)]
    assert validate(debugged, running).result == result


@pytest.mark.parametrize(
    ("image", "result"),
    [("registry.example/tools/pillion-runtime:2", "allowed"), ("agent:1", "refused")],
)
def test_a_running_sidecars_image_can_only_change_to_a_trusted_one(image, result):
    running, changed = inject(pod()), inject(pod())
    proxy(changed)["image"] = image
    assert validate(changed, running).result == result
