"""Which pods `pillion check` says can reach into their sidecar."""

from types import SimpleNamespace

import pytest

from pillion_cli.cluster.diagnosis import exposure

SIDECAR = {"name": "pillion-proxy", "restartPolicy": "Always"}
PRIVILEGED = {"name": "other", "securityContext": {"privileged": True}}


def warnings(**spec):
    spec = {"containers": [{"name": "agent"}], "initContainers": [SIDECAR], **spec}
    pod = {"metadata": {"name": "writer"}, "spec": spec}
    notes = exposure.of_pods(SimpleNamespace(rendered=None), [pod])
    return [(note.result, note.message) for note in notes]


@pytest.mark.parametrize(
    "spec",
    [
        {"shareProcessNamespace": True},
        {"hostPID": True},
        {"containers": [{"name": "agent"}, PRIVILEGED]},
        {"initContainers": [SIDECAR, PRIVILEGED | {"restartPolicy": "Always"}]},
        {"initContainers": [SIDECAR, PRIVILEGED]},
    ],
)
def test_a_privileged_pod_or_a_shared_process_namespace_is_a_warning(spec):
    assert warnings(**spec) == [("warning", "can read the sidecar's memory or files: writer")]


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"shareProcessNamespace": False},
        {"containers": [{"name": "agent", "securityContext": {"privileged": False}}]},
        {"hostPID": True, "initContainers": []},
    ],
)
def test_a_confined_or_uninjected_pod_is_not(spec):
    assert warnings(**spec) == []


def test_the_sidecars_token_for_the_broker_gives_the_agent_no_rights():
    spec = {"initContainers": [SIDECAR], "volumes": []}
    token = {"serviceAccountToken": {"audience": "pillion-broker"}}
    spec["volumes"].append({"name": "pillion-broker", "projected": {"sources": [token]}})
    assert list(exposure.of_accounts(SimpleNamespace(), [{"spec": spec}], None)) == []
