"""`pillion inject`."""

import json

import pytest
import yaml
from click.testing import CliRunner

from pillion_cli.main import main
from tests.webhook.build import SETTINGS, container, inject, pod, proxy

TEMPLATE = {key: pod()[key] for key in ("metadata", "spec")}


def workload(api_version, kind, path, template=TEMPLATE, **metadata):
    body = template
    for step in reversed(path.split(".")):
        body = {step: body}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "w", **metadata}, **body}


def deployment(template=TEMPLATE, **metadata):
    return workload("apps/v1", "Deployment", "spec.template", template, **metadata)


def run(*objects, flags=(f"--image={SETTINGS.image}",)):
    text = yaml.safe_dump_all(objects)
    return CliRunner().invoke(main, ["inject", "-f", "-", *flags], text, catch_exceptions=False)


@pytest.mark.parametrize(
    "kind",
    [
        ("v1", "PodTemplate", "template"),
        ("v1", "ReplicationController", "spec.template"),
        ("apps/v1", "DaemonSet", "spec.template"),
        ("apps/v1", "Deployment", "spec.template"),
        ("apps/v1", "ReplicaSet", "spec.template"),
        ("apps/v1", "StatefulSet", "spec.template"),
        ("batch/v1", "Job", "spec.template"),
        ("batch/v1", "CronJob", "spec.jobTemplate.spec.template"),
        ("apps.kruise.io/v1alpha1", "CloneSet", "spec.template"),
        ("apps.openshift.io/v1", "DeploymentConfig", "spec.template"),
        ("argoproj.io/v1alpha1", "Rollout", "spec.template"),
        ("keda.sh/v1alpha1", "ScaledJob", "spec.jobTargetRef.template"),
        ("serving.knative.dev/v1", "Configuration", "spec.template"),
        ("serving.knative.dev/v1", "Service", "spec.template"),
    ],
    ids=lambda kind: kind[1],
)
def test_each_workload_kind_gets_the_webhooks_patch(kind):
    assert yaml.safe_load(run(workload(*kind)).stdout) == workload(*kind, inject(TEMPLATE))


def test_other_kinds_pass_through_in_order_and_a_second_run_changes_nothing():
    others = [
        workload("batch.volcano.sh/v1", "Job", "spec.template"),
        workload("v1", "Secret", "x"),
    ]
    once = list(yaml.safe_load_all(run(others[0], None, pod(), others[1]).stdout))
    assert once == [others[0], inject(pod()), others[1]]
    assert list(yaml.safe_load_all(run(*once).stdout)) == once


def test_a_knative_container_needs_no_name():
    template = pod({"image": "agent:1"}, ask={"containers": "user-container"})
    done = run(workload("serving.knative.dev/v1", "Service", "spec.template", template))
    [agent] = yaml.safe_load(done.stdout)["spec"]["template"]["spec"]["containers"]
    assert (agent.keys(), agent["env"][0]["name"]) == ({"image", "env"}, "AGENT_MCP_URL")


def test_a_rollout_that_refers_to_a_deployment_has_no_pod_of_its_own():
    rollout = workload("argoproj.io/v1alpha1", "Rollout", "spec.workloadRef", {"name": "w"})
    done = run(rollout)
    assert (yaml.safe_load(done.stdout), done.stderr) == (rollout, "")


def test_an_unknown_kind_gets_a_warning_for_each_pod_template_and_for_nothing_else():
    job = workload("batch.volcano.sh/v1", "Job", "spec.tasks", [{}, {"template": TEMPLATE}])
    schema = workload("example.test/v1", "Schema", "properties.containers", {"type": "array"})
    done = run(job, schema)
    assert list(yaml.safe_load_all(done.stdout)) == [job, schema]
    [warning] = done.stderr.splitlines()
    assert "Job w: spec.tasks[1].template.spec looks like a pod's spec" in warning


def test_json_is_one_object_or_a_list():
    assert json.loads(run(pod(), flags=["-ojson"]).stdout)["kind"] == "Pod"
    assert len(json.loads(run(pod(), deployment(), flags=["-ojson"]).stdout)["items"]) == 2


def test_containers_that_share_an_anchor_are_patched_apart():
    env = [{"name": "A", "value": "1"}]
    raw = pod(container() | {"env": env}, container("b") | {"env": env}, ask={"containers": "b"})
    agent, other = yaml.safe_load(run(raw).stdout)["spec"]["containers"]
    assert (len(agent["env"]), len(other["env"])) == (1, 3)


def test_each_error_names_the_file_the_object_and_the_field_and_nothing_is_printed():
    done = run(
        pod(),
        deployment(pod(container(env={"PORT": 80})), namespace="team"),
        deployment(pod(ask={"proxy-port": 9000})),
        deployment(None),
        pod(ask={"agnet": "a"}),
    )
    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr.removeprefix("Error: ").replace("standard input: ", "").splitlines() == [
        "Deployment team/w: spec.template.spec.containers[0].env[0].value: "
        "Expected `str`, got `int`; put it in quotes",
        'Deployment w: spec.template.metadata.annotations["pillion.dev/proxy-port"]: '
        "the value must be text; put it in quotes",
        "Deployment w: spec.template is missing or is not a mapping",
        'Pod a: annotation "pillion.dev/agnet" is unknown; did you mean pillion.dev/agent?',
    ]


def test_warnings_go_to_standard_error():
    done = run(pod(hostNetwork=True), deployment(annotations={"pillion.dev/servers": "a"}))
    assert next(yaml.safe_load_all(done.stdout)) == pod(hostNetwork=True)
    assert "Pod a: no sidecar was added: it uses hostNetwork" in done.stderr
    assert "no effect on a workload; move it to spec.template.metadata" in done.stderr


def test_an_opt_out_on_the_workload_and_not_on_its_pods_gets_a_warning():
    done = run(deployment(labels={"pillion.dev/inject": "disabled"}))
    assert 'label "pillion.dev/inject" has no effect on a workload' in done.stderr


def test_what_a_workload_shares_with_its_pods_gets_no_warning():
    both = {"labels": {"pillion.dev/inject": "enabled"}, "annotations": {"pillion.dev/agent": "a"}}
    done = run(deployment(pod(**both), **both))
    assert (done.exit_code, done.stderr) == (0, "")


@pytest.mark.parametrize("api_version", ["v1", "Apps/v1", "batch/v1", " apps/v1"])
def test_a_workload_with_a_slip_in_its_api_version_does_not_pass_for_another_kind(api_version):
    done = run(deployment() | {"apiVersion": api_version})
    assert (done.exit_code, done.stdout) == (1, "")
    assert "Deployment w: write kind: Deployment and apiVersion: apps/v1" in done.stderr


def test_a_selection_under_a_capitalised_key_is_not_passed_over():
    done = run(deployment(TEMPLATE | {"metadata": {"Annotations": {"pillion.dev/agent": "a"}}}))
    assert (done.exit_code, done.stdout) == (1, "")
    assert "spec.template.metadata.Annotations: write annotations" in done.stderr


def with_settings(tmp_path, text):
    (tmp_path / "settings.yaml").write_text(text)
    return run(pod(), flags=[f"--settings={tmp_path}/settings.yaml"])


def test_settings_give_the_defaults(tmp_path):
    done = with_settings(tmp_path, 'port: "9000"\nenv:\nresources: {limits: {cpu: 0.5}}\n---\n')
    sidecar = proxy(yaml.safe_load(done.stdout))
    assert "--port=9000" in sidecar["args"]
    assert sidecar["resources"] == {"limits": {"cpu": "0.5"}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("imag: a", "unknown field `imag`"),
        ("port: 7412", "must differ"),
        ("resources: {limits: {memory: lots}}", "resources.limits.memory must be a quantity"),
        ("resources: {requests: {cpu: 2}, limits: {cpu: 1}}", "requests.cpu is above its limit"),
        ("", "it is empty"),
        ("- a", "expected one mapping"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, cause):
    done = with_settings(tmp_path, text)
    assert done.exit_code == 1
    assert "settings.yaml: " in done.stderr
    assert cause in done.stderr
