"""What each value does to the rendered objects."""

import base64

import pytest
import yaml

from tests.support.kube.certificates import Authority
from tests.support.kube.helm import CHART, RELEASE, SYSTEM, helm, template

EXTRAS = {
    "broker": {"enabled": True},
    "networkPolicy": {"enabled": True},
    "monitoring": {"podMonitor": True, "alerts": True, "labels": {"release": "prometheus"}},
}


@pytest.fixture(scope="module")
def full():
    return template(EXTRAS)


def of_kind(objects, kind):
    return {item["metadata"]["name"]: item for item in objects if item["kind"] == kind}


def pod_of(objects, component):
    return of_kind(objects, "Deployment")[f"pillion-{component}"]["spec"]["template"]


def webhooks(objects):
    return of_kind(objects, "MutatingWebhookConfiguration")[RELEASE]["webhooks"]


def test_the_chart_passes_lint():
    done = helm("lint", "--strict", "--kube-version=1.33.0", CHART, values=EXTRAS)
    assert done.returncode == 0, done.stdout


def test_an_older_kubernetes_is_refused():
    assert ">=1.33" in helm("template", CHART, "--kube-version=1.32.9").stderr


def test_with_cert_manager_it_renders_the_same_every_time_and_leaves_out_the_ca_bundle(full):
    assert template(EXTRAS) == full
    assert not of_kind(full, "Secret")
    assert all("caBundle" not in hook["clientConfig"] for hook in webhooks(full))


def test_a_users_issuer_replaces_the_releases_own_ca():
    issuer = {"kind": "ClusterIssuer", "name": "company"}
    objects = template({"tls": {"certManager": {"issuerRef": issuer}}})
    [certificate] = of_kind(objects, "Certificate").values()
    assert certificate["spec"]["issuerRef"] == issuer
    assert not of_kind(objects, "Issuer")


def test_an_existing_certificate_is_mounted_and_trusted():
    ca = Authority().certificate
    values = {"tls": {"provider": "existing", "existing": {"secretName": "mine", "caBundle": ca}}}
    objects = template(values)
    assert objects == template(values)
    assert pod_of(objects, "webhook")["spec"]["volumes"][0]["secret"] == {"secretName": "mine"}
    bundles = {base64.b64decode(hook["clientConfig"]["caBundle"]) for hook in webhooks(objects)}
    assert bundles == {ca.encode()}
    assert not of_kind(objects, "Certificate")


def test_the_failure_policy_is_a_value_that_defaults_to_fail(full):
    assert {hook["failurePolicy"] for hook in webhooks(full)} == {"Fail"}
    ignoring = template({"webhook": {"failurePolicy": "Ignore"}})
    assert {hook["failurePolicy"] for hook in webhooks(ignoring)} == {"Ignore"}


@pytest.mark.parametrize("component", ["webhook", "controller", "broker"])
def test_two_replicas_are_spread_and_have_a_disruption_budget(full, component):
    name, pod = f"pillion-{component}", pod_of(full, component)
    assert of_kind(full, "Deployment")[name]["spec"]["replicas"] == 2
    selectors = [spread["labelSelector"] for spread in pod["spec"]["topologySpreadConstraints"]]
    selectors.append(of_kind(full, "PodDisruptionBudget")[name]["spec"]["selector"])
    selectors.append(of_kind(full, "NetworkPolicy")[name]["spec"]["podSelector"])
    selectors.append(of_kind(full, "PodMonitor")[name]["spec"]["selector"])
    for selector in selectors:
        assert selector["matchLabels"]["app.kubernetes.io/component"] == component
        assert selector["matchLabels"].items() <= pod["metadata"]["labels"].items()


@pytest.mark.parametrize("component", ["webhook", "controller", "broker"])
def test_policies_and_monitors_name_ports_that_exist(full, component):
    name = f"pillion-{component}"
    ports = {port["name"] for port in pod_of(full, component)["spec"]["containers"][0]["ports"]}
    [endpoint] = of_kind(full, "PodMonitor")[name]["spec"]["podMetricsEndpoints"]
    rules = of_kind(full, "NetworkPolicy")[name]["spec"]["ingress"]
    assert endpoint["port"] in ports
    assert {port["port"] for rule in rules for port in rule["ports"]} == ports


def test_the_network_policy_admits_only_the_named_peers():
    api, prometheus, gateway = ({"ipBlock": {"cidr": f"192.0.2.{n}/32"}} for n in range(3))
    peers = {"apiServerFrom": [api], "metricsFrom": [prometheus], "callbackFrom": [gateway]}
    policies = of_kind(template({"networkPolicy": {"enabled": True, **peers}}), "NetworkPolicy")
    sources = {
        (name, rule["ports"][0]["port"]): rule["from"]
        for name, policy in policies.items()
        for rule in policy["spec"]["ingress"]
    }
    assert sources == {
        ("pillion-webhook", "https"): [api],
        ("pillion-webhook", "metrics"): [prometheus],
        ("pillion-controller", "http"): [api, prometheus, gateway],
    }


def test_the_extras_are_off_by_default():
    kinds = {item["kind"] for item in template()}
    assert not kinds & {"NetworkPolicy", "PodMonitor", "PrometheusRule"}


def test_the_webhook_has_no_rights(full):
    bindings = [item for item in full if item["kind"].endswith("RoleBinding")]
    subjects = {subject["name"] for binding in bindings for subject in binding["subjects"]}
    assert subjects == {"pillion-broker", "pillion-controller", "system:authenticated"}
    assert pod_of(full, "webhook")["spec"]["automountServiceAccountToken"] is False


def test_listed_namespaces_get_roles_and_bound_the_webhook_and_the_controller():
    objects = template({"namespaces": ["a", "123"]})
    assert not of_kind(objects, "ClusterRole")
    assert not of_kind(objects, "ClusterRoleBinding")
    roles = {item["metadata"]["namespace"] for item in objects if item["kind"] == "Role"}
    assert roles == {"a", "123", SYSTEM}
    listed = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["a", "123"]}
    assert all(
        listed in hook["namespaceSelector"]["matchExpressions"] for hook in webhooks(objects)
    )
    arguments = pod_of(objects, "controller")["spec"]["containers"][0]["args"]
    assert {"--namespace=a", "--namespace=123"} <= set(arguments)


def test_the_controller_gets_its_callback_variables_and_placement():
    url = "https://pillion.example/api/v1/mcp/auth/callback"
    toleration = {"key": "system", "operator": "Exists"}
    values = {
        "oauth": {"callbackURL": url},
        "webhook": {"image": {"pullSecrets": ["registry"]}},
        "controller": {
            "env": {"NO_PROXY": ".svc"},
            "tolerations": [toleration],
            "nodeSelector": {"pool": "system"},
            "priorityClassName": "high",
        },
    }
    spec = pod_of(template(values), "controller")["spec"]
    assert f"--callback-url={url}" in spec["containers"][0]["args"]
    assert {"name": "NO_PROXY", "value": ".svc"} in spec["containers"][0]["env"]
    assert spec["imagePullSecrets"] == [{"name": "registry"}]
    assert spec["tolerations"] == [toleration]
    assert spec["nodeSelector"]["pool"] == "system"
    assert spec["priorityClassName"] == "high"


def test_without_services_the_controller_may_write_no_workload():
    objects = template({"runner": {"services": False}})
    [role] = of_kind(objects, "ClusterRole").values()
    rules = [rule for rule in role["rules"] if {"services", "deployments"} & {*rule["resources"]}]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert not of_kind(objects, "ValidatingAdmissionPolicy")
    assert "--runner" not in str(pod_of(objects, "controller"))


def test_a_null_quantity_is_left_out():
    unset = {"resources": {"limits": {"ephemeral-storage": None}}}
    assert template(dict.fromkeys(["webhook", "controller", "runtime"], unset)) == template()


def test_the_longest_release_name_gives_valid_names():
    done = helm("template", "r" * 53, CHART, "--kube-version=1.34.0", values=EXTRAS)
    objects = [item for item in yaml.load_all(done.stdout, yaml.CSafeLoader) if item]
    names = [(item["kind"], item["metadata"]["name"]) for item in objects]
    assert len(set(names)) == len(names) > 20
    assert max(len(name) for _, name in names) <= 63


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"webhok": {}}, "webhok"),
        ({"tls": {"provider": "selfsigned"}}, "self-signed"),
        ({"tls": {"provider": "existing"}}, "secretName"),
        ({"webhook": {"failurePolicy": "fail"}}, "failurePolicy"),
        ({"webhook": {"replicas": 0}}, "replicas"),
        ({"runtime": {"image": {"repository": "pillion-runtime:1"}}}, "repository"),
        ({"runtime": {"port": 7412}}, "runtime.adminPort"),
        ({"runtime": {"resources": {"limits": {"memory": "1 GB"}}}}, "memory"),
        ({"oauth": {"callbackURL": "http://pillion.example/"}}, "callbackURL"),
        ({"runner": {"npmRegistry": "https://user:key@npm.example"}}, "npmRegistry"),
        ({"broker": {"retentionHours": 0}}, "retentionHours"),
        ({"broker": {"notify": {"secretName": "https://hooks.example/a"}}}, "secretName"),
        ({"namespaces": ["kube-system"]}, "never injected"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    done = helm("template", CHART, "--kube-version=1.34.0", values=values)
    assert done.returncode != 0
    assert named in done.stderr
