"""What `broker.enabled` adds, and that nothing of it is there without."""

import base64
import json

import pytest
from cryptography import x509

from pillion_cli.commands import broker as command
from tests.chart.test_rendering import EXTRAS, of_kind, pod_of, webhooks
from tests.support.kube.certificates import Authority
from tests.support.kube.helm import CHART, SYSTEM, helm, template

ON = {"broker": {"enabled": True}}
HOST = f"pillion-broker.{SYSTEM}.svc"


def volume(objects, component, name):
    volumes = pod_of(objects, component)["spec"]["volumes"]
    return next((each for each in volumes if each["name"] == name), None)


def rights(objects, kind, name):
    rules = of_kind(objects, kind)[name]["rules"]
    return {resource: rule["verbs"] for rule in rules for resource in rule["resources"]}


@pytest.mark.parametrize("provider", ["cert-manager", "self-signed"])
def test_without_the_value_no_object_speaks_of_a_broker(provider):
    objects = template(EXTRAS | {"tls": {"provider": provider}, "broker": {"enabled": False}})
    text = json.dumps([each for each in objects if each["kind"] != "CustomResourceDefinition"])
    assert "broker" not in text and "toolapprovals" not in json.dumps(objects)


def test_the_broker_reads_no_secret_and_cannot_decide_and_approvers_can_only_decide():
    objects = template(ON)
    assert rights(objects, "ClusterRole", "pillion-broker") == {
        "toolapprovals": ["get", "list", "watch", "create", "delete"],
        "toolapprovals/status": ["patch"],
        "queries": ["get", "list", "watch"],
        "queries/status": ["patch"],
        "pods": ["get"],
        "configmaps": ["get"],
        "events": ["create"],
    }
    approver = rights(objects, "ClusterRole", "pillion-approver")
    assert approver == {"toolapprovals": ["get", "list", "watch", "patch"]}
    assert "toolapprovals" not in rights(objects, "ClusterRole", "pillion-controller")
    settings = of_kind(objects, "ConfigMap")["pillion-webhook"]["data"]["settings.json"]
    assert json.loads(settings)["broker"] == {"url": f"https://{HOST}"}


def test_with_listed_namespaces_its_only_right_elsewhere_is_to_verify_tokens():
    objects = template(ON | {"namespaces": ["a", "123"]})
    [name] = of_kind(objects, "ClusterRoleBinding")
    assert rights(objects, "ClusterRole", name) == {"tokenreviews": ["create"]}
    assert {"--namespace=a", "--namespace=123"} <= set(arguments(objects))


def arguments(objects):
    return pod_of(objects, "broker")["spec"]["containers"][0]["args"]


def test_the_command_takes_the_flags_that_the_values_give():
    notify = {"secretName": "chat", "key": "hook", "arguments": True}
    values = {"enabled": True, "maxOpenPerPod": 3, "retentionHours": 2160, "notify": notify}
    objects = template({"broker": values})
    flags = [flag for flag in arguments(objects)[1:] if not flag.startswith("--tls-")]
    flags += [f"--tls-cert={__file__}", f"--tls-key={__file__}"]
    taken = command.command.make_context("broker", flags).params
    assert (taken["max_open"], taken["retention"]) == (3, 2160 * 3600)
    assert taken["notify_arguments"]
    [item] = volume(objects, "broker", "notify")["secret"]["items"]
    assert item == {"key": "hook", "path": taken["notify_url_file"].name}


def test_cert_manager_issues_it_a_certificate_of_which_the_controller_gets_only_the_ca():
    objects = template(ON)
    certificates = of_kind(objects, "Certificate")
    request = certificates["pillion-broker"]["spec"]
    assert request["dnsNames"] == [HOST]
    assert request["issuerRef"] == certificates["pillion-webhook"]["spec"]["issuerRef"]
    assert volume(objects, "broker", "tls")["secret"] == {"secretName": request["secretName"]}
    assert volume(objects, "controller", "broker-ca")["secret"] == {
        "secretName": request["secretName"],
        "items": [{"key": "ca.crt", "path": "ca.crt"}],
    }


def test_helm_signs_its_certificate_with_the_webhooks_ca():
    objects = template(ON | {"tls": {"provider": "self-signed"}})
    files = of_kind(objects, "Secret")[volume(objects, "broker", "tls")["secret"]["secretName"]]
    assert files["data"]["ca.crt"] == webhooks(objects)[0]["clientConfig"]["caBundle"]
    leaf, ca = (
        x509.load_pem_x509_certificate(base64.b64decode(files["data"][name]))
        for name in ("tls.crt", "ca.crt")
    )
    leaf.verify_directly_issued_by(ca)
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == [HOST]


def test_an_existing_certificate_must_be_named_and_its_ca_is_passed_on():
    existing = {"secretName": "hook", "caBundle": Authority().certificate}
    values = ON | {"tls": {"provider": "existing", "existing": existing}}
    refusal = helm("template", "pillion", CHART, "--kube-version=1.34.0", values=values).stderr
    assert HOST in refusal and "tls.existing.brokerSecretName" in refusal

    existing["brokerSecretName"] = "mine"
    objects = template(values)
    assert volume(objects, "broker", "tls")["secret"] == {"secretName": "mine"}
    name = volume(objects, "controller", "broker-ca")["configMap"]["name"]
    assert of_kind(objects, "ConfigMap")[name]["data"] == {"ca.crt": existing["caBundle"]}
