"""The Model kind in a real API server, and what the controller makes of it."""

import json
import re

import pytest
import yaml

from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.model import MODEL_AVAILABLE, ModelResource
from tests.apiserver.controller import Controller, event_reasons, wait_for_config, wait_for_reason
from tests.models.objects import agent, key_secret, model
from tests.models.provider import KEY, MODEL, Provider
from tests.support.kube.helm import RELEASE, template
from tests.support.kube.kubectl import condition
from tests.support.processes import ROOT
from tests.support.waiting import wait_until

INLINE = [{"name": "docs", "url": "http://127.0.0.1:1/mcp"}]
LATE = ("models", "queries")


def wait_for_model(namespace, name, reason):
    return wait_for_reason(namespace, "model", name, reason, MODEL_AVAILABLE)


def rendered_models(namespace):
    text = (namespace.secret("pillion-config") or {}).get("config.json", "{}")
    return {entry["name"]: entry for entry in json.loads(text).get("models", [])}


def test_the_api_server_and_the_files_refuse_the_same_fields(kubectl):
    invalid = {
        "spec.provider": model("a", spec={"provider": None}),
        "spec.config": model("b", spec={"provider": "azure"}),
        "spec.config.openai.baseUrl": model("c", url=None),
        "spec.config.azure.auth": model("d", "azure", auth={}),
        "spec.config.bedrock.temperature": model("e", "bedrock", temperature="1.5"),
    }
    page = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/model.md").read_text(), re.S)
    valid = [each for block in page for each in yaml.safe_load_all(block)]
    valid.append(model("older", "azure", spec={"provider": None, "type": "azure"}))
    items = "\n".join(map(json.dumps, [*valid, *invalid.values()]))
    done = kubectl.run("create", "--dry-run=server", "-oname", "-f", "-", input=items)
    assert len(done.stdout.split()) == len(valid), done.stderr
    for field, manifest in invalid.items():
        assert f"{field}:" in done.stderr
        with pytest.raises(InvalidError, match=re.escape(f"{field}:")):
            ModelResource.parse(manifest)


def test_a_models_status_follows_its_key_and_an_agent_follows_its_model(
    controller_kubeconfig, namespace
):
    with Provider() as provider, Controller(controller_kubeconfig) as controller:
        url = provider.base_url("openai")
        namespace.apply(agent(modelRef={"name": "gpt"}, mcpServers=INLINE))
        wait_for_reason(namespace, "agent", "helper", "ModelNotFound")
        assert wait_for_config(namespace, lambda it: it["agents"])["agents"]["helper"]["mcpServers"]

        entra = model("entra", "azure", url, auth={"managedIdentity": {}})
        namespace.apply(model("gpt", url=url), entra)
        wait_for_model(namespace, "entra", "AuthenticationUnsupported")
        wait_for_model(namespace, "gpt", "ModelUnresolved")
        namespace.apply(key_secret("sk-wrong-1234567890"))
        refused = wait_for_model(namespace, "gpt", "ModelProbeFailed")
        assert "HTTP 401" in condition(refused, MODEL_AVAILABLE)["message"]

        namespace.apply(key_secret())
        assert wait_for_model(namespace, "gpt", "Available")["status"]["resolvedAddress"] == url
        wait_for_reason(namespace, "agent", "helper", "Available")
        assert rendered_models(namespace)["gpt"]["headers"] == {"Authorization": f"Bearer {KEY}"}
        heads, row = map(str.split, namespace("get", "model", "gpt").splitlines())
        assert heads == ["NAME", "TYPE", "PROVIDER", "MODEL", "AVAILABLE", "AGE"]
        assert row[:5] == ["gpt", "completions", "openai", MODEL, "True"]
        wait_until(lambda: event_reasons(namespace, "gpt")[-1] == "Available")

        namespace("delete", "model", "gpt")
        wait_until(lambda: "gpt" not in rendered_models(namespace))
        assert {seen.method for seen in provider.seen} == {"GET"}
        assert not re.search(f'{KEY}|sk-wrong|"level":"error"', controller.output)


@pytest.mark.long
@pytest.mark.parametrize("lacking", ["crds", "rights"])
def test_a_controller_works_before_an_upgrade_has_brought_models_and_queries(
    controller_kubeconfig, kubectl, namespace, lacking
):
    chart = {
        (each["kind"], each["metadata"]["name"]): each for each in template({}, "--skip-tests")
    }
    crds = [f"{plural}.ark.mckinsey.com" for plural in LATE]
    role = chart["ClusterRole", f"{RELEASE}-controller"]
    if lacking == "crds":
        kubectl("delete", "crd", *crds)
    else:
        rules = [
            {**rule, "resources": kept}
            for rule in role["rules"]
            if (kept := [name for name in rule["resources"] if name not in LATE])
        ]
        kubectl.apply({**role, "rules": rules})

    def upgrade():
        kubectl.apply(role, *(chart["CustomResourceDefinition", name] for name in crds))
        kubectl("wait", "--for=condition=Established", "crd", *crds)

    try:
        with Controller(controller_kubeconfig, loopback=False) as controller:
            namespace.apply(agent(mcpServers=INLINE))
            wait_for_reason(namespace, "agent", "helper", "Available")
            upgrade()
            namespace.apply(key_secret(), model("default"))
            wait_for_model(namespace, "default", "NotProbed")
            wait_for_config(namespace, lambda it: "model" in it["agents"]["helper"])
            assert controller.output.count("going on without") == len(LATE)
    finally:
        upgrade()
