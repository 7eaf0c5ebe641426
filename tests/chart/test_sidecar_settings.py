"""The `runtime` and `runner` values, from the chart through the webhook's own code to a pod."""

import json

import msgspec
import pytest

from pillion_core import __version__
from pillion_core.runner import RunnerSettings, Variable
from pillion_webhook.inject import settings
from pillion_webhook.inject.environment.expansion import expand
from tests.support.kube.helm import template
from tests.support.kube.manifests import agent_pod, container, from_secret
from tests.support.processes import pillion


@pytest.fixture
def injected(tmp_path):
    def inject(runtime, **spec):
        [config] = (item for item in template({"runtime": runtime}) if item["kind"] == "ConfigMap")
        settings = tmp_path / "settings.json"
        settings.write_text(config["data"]["settings.json"])
        pod = json.dumps(agent_pod(**spec))
        done = pillion("inject", "-f", "-", "-o", "json", "--settings", settings, input=pod)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["spec"]

    return inject


def test_the_defaults_are_the_webhooks_own(injected):
    plain = pillion("inject", "-f", "-", "-o", "json", input=json.dumps(agent_pod()))
    [own], [charts] = (
        json.loads(plain.stdout)["spec"]["initContainers"],
        injected({})["initContainers"],
    )
    assert {**charts, "image": None} == {**own, "image": None}


def test_every_value_reaches_the_pod(injected):
    headers = from_secret("otel", "headers")
    spec = injected(
        {
            "image": {
                "repository": "mirror.example:5000/runtime",
                "tag": "7",
                "pullPolicy": "Always",
                "pullSecrets": ["mirror"],
            },
            "port": 9001,
            "adminPort": 9002,
            "logLevel": "debug",
            "maxNameLength": 40,
            "resources": {"limits": {"cpu": None, "memory": "1Gi"}},
            "env": {
                "ARK_MCP_TOOL_CALL_RETRY_BUDGET_SECONDS": 10_000_000,
                "NO_PROXY": "",
                "OTEL_SDK_DISABLED": False,
                "OTEL_EXPORTER_OTLP_HEADERS": {"valueFrom": headers},
            },
        }
    )
    [sidecar] = spec["initContainers"]
    assert (sidecar["image"], sidecar["imagePullPolicy"]) == (
        "mirror.example:5000/runtime:7",
        "Always",
    )
    assert spec["imagePullSecrets"] == [{"name": "mirror"}]
    assert sidecar["resources"]["limits"] == {"memory": "1Gi"}
    flags = {"--port=9001", "--admin-port=9002", "--log-level=debug", "--max-name-length=40"}
    assert flags <= set(sidecar["args"])
    for variable in (
        {"name": "ARK_MCP_TOOL_CALL_RETRY_BUDGET_SECONDS", "value": "10000000"},
        {"name": "NO_PROXY", "value": ""},
        {"name": "OTEL_SDK_DISABLED", "value": "false"},
        {"name": "OTEL_EXPORTER_OTLP_HEADERS", "valueFrom": headers},
    ):
        assert variable in sidecar["env"]


def test_the_sidecar_follows_the_proxy_of_a_mesh_that_the_values_name(injected):
    spec = injected({"meshProxies": ["envoy*"]}, initContainers=[container("envoy-sidecar")])
    mesh, sidecar = spec["initContainers"]
    assert (mesh, sidecar["name"]) == (container("envoy-sidecar"), "pillion-proxy")


def test_a_null_quantity_is_absent_even_if_it_has_no_default(injected):
    spec = injected({"resources": {"limits": {"ephemeral-storage": None}}})
    assert spec == injected({})


def test_the_sidecar_can_go_without_requests_and_limits(injected):
    spec = injected({"resources": {"requests": None, "limits": None}})
    assert spec["initContainers"][0]["resources"] == {}


def runner_settings(values):
    """What the controller and the webhook each get."""
    objects = {
        item["kind"] + item["metadata"]["name"]: item for item in template({"runner": values})
    }
    [controller] = objects["Deploymentpillion-controller"]["spec"]["template"]["spec"]["containers"]
    flag = expand(controller["args"][-1], lambda name: "filled in").removeprefix("--runner=")
    file = json.loads(objects["ConfigMappillion-webhook"]["data"]["settings.json"])
    return msgspec.json.decode(flag, type=RunnerSettings), settings.read(file).runner


def test_the_controller_and_the_webhook_get_the_same_runner():
    assert runner_settings({})[0] == RunnerSettings(f"localhost/pillion-runner:{__version__}")
    values = {"npmRegistry": "http://npm.example", "user": 1000650000, "env": {"A": "$(POD_NAME)"}}
    controllers, webhooks = runner_settings(values)
    assert controllers == webhooks
    assert controllers.user == 1000650000
    assert controllers.env == (
        Variable("A", "$(POD_NAME)"),
        Variable("NPM_CONFIG_REGISTRY", "http://npm.example"),
    )


def test_a_changed_setting_replaces_the_webhooks_pods_and_not_the_controllers():
    def pods(values):
        objects = (item for item in template(values) if item["kind"] == "Deployment")
        return {item["metadata"]["name"]: item["spec"]["template"] for item in objects}

    before, after = pods({}), pods({"runtime": {"logLevel": "debug"}})
    assert before["pillion-webhook"] != after["pillion-webhook"]
    assert before["pillion-controller"] == after["pillion-controller"]
