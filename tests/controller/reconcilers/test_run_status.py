"""What a stdio server's condition says for each state of its Deployment and pods."""

import pytest

from pillion_controller.reconcilers.run_status import obstacle, outline

RUNNING = {"running": {}}
BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}


def deployment(generation=1, **status):
    template = {"metadata": {"annotations": {"pillion.dev/revision": "new"}}}
    labels = {"pillion.dev/server": "notes"}
    return {
        "metadata": {"namespace": "team", "generation": generation, "labels": labels},
        "spec": {"template": template},
        "status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, **status},
    }


def pod(state, last=None, revision="new", name="server", ready=False):
    status = {"name": name, "image": "notes:1", "ready": ready, "state": state, "lastState": last}
    metadata = {"name": "notes-1", "annotations": {"pillion.dev/revision": revision}}
    return outline({"metadata": metadata, "status": {"containerStatuses": [status]}})


def ended(code, message="", reason="Error"):
    return {"terminated": {"exitCode": code, "message": message, "reason": reason}}


def test_it_is_served_only_once_the_latest_pod_is_the_only_one():
    assert obstacle(deployment(availableReplicas=1), [pod(RUNNING, ended(1), ready=True)]) is None
    for rolling in (
        deployment(2, availableReplicas=1),
        deployment(availableReplicas=1, replicas=2),
    ):
        assert obstacle(rolling, []).reason == "Starting"


@pytest.mark.parametrize(
    ("found", "reason", "said"),
    [
        (pod(RUNNING), "Starting", "describe pod -l pillion.dev/server=notes"),
        (pod(ended(1), revision="old"), "Starting", "starting"),
        (pod(ended(0), name="copy-runner"), "Starting", "starting"),
        (pod(ended(3, "npm said:\n404")), "InstallFailed", "runner.pypiIndex). npm said: 404"),
        (pod(BACKING_OFF, ended(1, "no token")), "CrashLoop", "spec.pillion.run. no token"),
        (pod(RUNNING, ended(1, "no token")), "CrashLoop", "no token"),
        (pod(ended(3), name="entrypoint"), "CrashLoop", "-n team logs notes-1 -c entrypoint"),
        (pod(ended(0), name="entrypoint"), "CrashLoop", "exited with status 0"),
        (pod(BACKING_OFF, ended(137, reason="OOMKilled")), "OutOfMemory", "limits.memory"),
        (pod({"waiting": {"reason": "ImagePullBackOff"}}), "ImagePullFailed", "pull notes:1"),
        (
            pod({"waiting": {"reason": "CreateContainerConfigError", "message": "runs as root"}}),
            "PodRefused",
            "runs as root",
        ),
    ],
)
def test_each_failure_of_the_pod_has_a_reason_and_a_fix(found, reason, said):
    failure = obstacle(deployment(), [found])
    assert failure.reason == reason
    assert said in failure.message


def test_a_bad_edit_says_that_the_earlier_pod_still_serves():
    pods = [pod(RUNNING, revision="old", ready=True), pod(ended(1, "bad flag"))]
    message = obstacle(deployment(replicas=2, availableReplicas=1), pods).message
    assert message.startswith("The pod from before the last change is still serving")
