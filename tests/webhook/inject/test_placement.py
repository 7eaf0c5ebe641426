"""Which pods get the sidecar, and where in them it goes."""

import itertools

import pytest

from pillion_webhook.inject.skips import Skip
from tests.webhook.build import container, decide, inject, pod, proxy, refusal, variables


def order(raw):
    return [each["name"] for each in raw["spec"]["initContainers"]]


def test_the_sidecar_starts_before_init_containers():
    injected = inject(pod(initContainers=[container("prepare")]))
    assert order(injected) == ["pillion-proxy", "prepare"]
    assert variables(injected, "prepare") == variables(injected)


@pytest.mark.parametrize(
    "mesh",
    [
        ("istio-init", "istio-proxy"),
        ("linkerd-init", "linkerd-proxy"),
        ("kuma-init", "kuma-sidecar"),
        ("consul-connect-inject-init-web", "consul-dataplane-web"),
    ],
)
def test_the_sidecar_starts_after_a_mesh_proxy(mesh):
    names = ["early", *mesh, "late"]
    raw = pod(initContainers=[container(name) for name in names])
    injected = inject(raw)
    assert order(injected) == [*names[:3], "pillion-proxy", "late"]
    assert [name for name in names if variables(injected, name)] == ["late"]
    [warning] = decide(raw).warnings
    assert '"early" starts before' in warning
    raw["metadata"]["annotations"] = {"pillion.dev/containers": "early"}
    assert "starts before the sidecar" in refusal(raw)


def test_waiting_for_servers_ahead_of_a_mesh_proxy_gets_a_warning():
    raw = pod(container(), container("istio-proxy"), ask={"wait-for": "docs"})
    assert "holds back the mesh's proxy" in decide(raw).warnings[0]
    assert variables(inject(raw), "istio-proxy") == {}


@pytest.mark.parametrize(("pods_user", "sidecars"), [(None, None), (1000680000, None), (0, 65532)])
def test_the_sidecar_names_a_user_only_in_place_of_root(pods_user, sidecars):
    injected = inject(pod(securityContext={"runAsUser": pods_user}))
    assert proxy(injected)["securityContext"].get("runAsUser") == sidecars


def test_the_first_reason_to_skip_is_the_one_given():
    reasons = [Skip.DISABLED, Skip.STATIC, Skip.HOST_NETWORK, Skip.WINDOWS]
    for holds in itertools.product([True, False], repeat=4):
        disabled, static, host, windows = holds
        decision = decide(
            pod(
                labels={"pillion.dev/inject": "disabled" if disabled else "enabled"},
                annotations={"kubernetes.io/config.mirror": "a"} if static else {},
                hostNetwork=host,
                nodeSelector={"kubernetes.io/os": "windows" if windows else "linux"},
            )
        )
        expected = next(itertools.compress(reasons, holds), None)
        assert decision.skipped == expected
        assert bool(decision.patch) == (expected is None)
        assert len(decision.warnings) == (expected in reasons[1:])


@pytest.mark.parametrize(("port", "annotation"), [(7411, "proxy-port"), (7412, "proxy-admin-port")])
def test_a_port_clash_is_refused_and_the_way_out_works(port, annotation):
    agent = container(ports=[{"containerPort": port}])
    assert refusal(pod(agent)).endswith(f"pillion.dev/{annotation}")
    assert decide(pod(agent, ask={annotation: "9000"})).patch
    assert decide(pod(container(ports=[{"containerPort": port, "protocol": "UDP"}]))).patch


def test_too_many_containers_are_refused():
    assert "more than 256 containers" in refusal(pod(*(container(f"c{n}") for n in range(257))))


def term(operator, *values, key="kubernetes.io/os"):
    zone = {"key": "zone", "operator": "In", "values": ["a"]}
    return {"matchExpressions": [zone, {"key": key, "operator": operator, "values": [*values]}]}


def required(*terms):
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [*terms]}}
    return {"affinity": {"nodeAffinity": rule}}


WINDOWS = term("In", "windows")
BUILD = "node.kubernetes.io/windows-build"
PREFERRED = {"preferredDuringSchedulingIgnoredDuringExecution": [{"preference": WINDOWS}]}
ONE_NODE = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}


@pytest.mark.parametrize(
    "spec",
    [
        {"os": {"name": "windows"}},
        {"nodeSelector": {"beta.kubernetes.io/os": "windows"}},
        {"nodeSelector": {BUILD: "10.0.20348"}},
        required(WINDOWS),
        required(term("NotIn", "linux")),
        required(term("In", "windows", key="beta.kubernetes.io/os")),
        required(WINDOWS | ONE_NODE, {}, term("Exists", key=BUILD)),
    ],
)
def test_a_pod_that_is_bound_to_windows_is_skipped_with_a_warning(spec):
    decision = decide(pod(**spec))
    assert decision.patch == []
    assert "it runs on Windows" in decision.warnings[0]


@pytest.mark.parametrize(
    "spec",
    [
        required(),
        required(term("NotIn", "windows")),
        required(term("In", "linux")),
        required(term("In", "windows", "linux")),
        required(term("Exists")),
        required(term("DoesNotExist", key=BUILD)),
        required(WINDOWS, term("In", "linux")),
        required(WINDOWS, ONE_NODE),
        {"affinity": {"nodeAffinity": PREFERRED}},
    ],
)
def test_a_pod_that_may_run_on_linux_is_injected(spec):
    assert order(inject(pod(**spec))) == ["pillion-proxy"]
