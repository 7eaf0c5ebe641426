"""Installing, upgrading and uninstalling, as Helm and the API server see it.

No pod runs here, so a request that reaches the webhook fails. That shows which ones reach it.
"""

import base64
import json
import shutil

import pytest
import yaml
from cryptography import x509

from tests.apiserver.conftest import BROKER
from tests.support.kube.cert_manager import WEBHOOKS, CertManager
from tests.support.kube.control_plane import ControlPlane
from tests.support.kube.helm import CHART, RELEASE, SYSTEM, Release
from tests.support.kube.manifests import agent_pod, mcp_server, open_crd
from tests.support.waiting import wait_until

SELF_SIGNED = {"tls": {"provider": "self-signed"}}
CRD = "mcpservers.ark.mckinsey.com"
FORCE = ["--take-ownership", "--force-conflicts"]
VERSION = ["--kube-version=1.34.0"]
AS_ARK = ["--server-side", "--field-manager=ark", "--force-conflicts"]


@pytest.fixture(scope="module")
def empty_cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("lifecycle")) as plane:
        plane.kubectl.new_namespace(
            name=SYSTEM, labels={"pod-security.kubernetes.io/warn": "restricted"}
        )
        yield plane.kubectl


@pytest.fixture
def release(empty_cluster):
    release = Release(empty_cluster, SELF_SIGNED)
    yield release
    release.helm("uninstall", RELEASE, "--ignore-not-found")


def install(release, values=None, *flags):
    done = release.try_upgrade(values, *flags)
    assert done.returncode == 0, done.stderr
    assert "violate" not in done.stderr  # Pod Security only warns about a Deployment.


def bundles(kubectl):
    webhooks = kubectl.get(WEBHOOKS, RELEASE)["webhooks"]
    return {base64.b64decode(hook["clientConfig"]["caBundle"]).decode() for hook in webhooks}


def calls_webhook(namespace, **options):
    pod = json.dumps(agent_pod(**options))
    done = namespace.run("create", "--dry-run=server", "-f", "-", input=pod)
    assert done.returncode == 0 or "failed calling webhook" in done.stderr, done.stderr
    return done.returncode != 0


def test_without_cert_manager_the_install_stops_with_the_ways_forward(release):
    crds = ("certificates.cert-manager.io", "issuers.cert-manager.io")
    release.kubectl("delete", "crd", *crds, "--ignore-not-found")
    done = release.try_upgrade({"tls": {"provider": "cert-manager"}})
    assert done.returncode != 0
    for way in ("install cert-manager", "tls.provider=self-signed", "tls.provider=existing"):
        assert way in done.stderr
    assert release.kubectl.get(WEBHOOKS, RELEASE) is None


def apply_arks_crd(kubectl, *flags):
    arks = open_crd("ark.mckinsey.com", "v1alpha1", "MCPServer")
    kubectl("apply", *flags, "-f", "-", input=json.dumps(arks))
    kubectl("wait", "--for=condition=Established", f"crd/{CRD}")
    return kubectl.get("crd", CRD)


def assert_refused(done, kubectl, arks, consent="true"):
    assert done.returncode != 0
    assert "another cluster" in done.stderr
    assert f"--set crds.takeOver={consent} --take-ownership" in done.stderr
    assert kubectl.get("crd", CRD)["spec"] == arks["spec"]


def assert_handed_over(release, consent):
    install(release, {}, f"--set=crds.takeOver={consent}", *FORCE)
    [version] = release.kubectl.get("crd", CRD)["spec"]["versions"]
    assert "pillion" in version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]


def test_over_arks_crds_the_install_stops_and_its_advice_works(release):
    kubectl = release.kubectl.within("default")
    kubectl("delete", "crd", CRD, "--ignore-not-found")
    arks = apply_arks_crd(kubectl, *AS_ARK)
    kubectl.apply(mcp_server("kept"))

    for flags in ([], ["--skip-crds"], FORCE):
        assert_refused(release.try_upgrade({}, *flags), kubectl, arks)
    rendered = release.helm(
        "template", RELEASE, CHART, "--dry-run=server", *VERSION, values=SELF_SIGNED
    )
    assert_refused(rendered, kubectl, arks)

    assert_handed_over(release, "true")
    assert kubectl.get("mcpserver", "kept")["spec"]["address"]
    install(release)


def test_the_crds_of_arks_own_release_are_taken_only_when_asked(release, tmp_path):
    kubectl = release.kubectl
    kubectl("delete", "crd", CRD, "--ignore-not-found")
    definition = open_crd("ark.mckinsey.com", "v1alpha1", "MCPServer")
    definition["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/crd.yaml").write_text(json.dumps(definition))
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: ark, version: 1.0.0}")
    assert release.helm("install", "ark", tmp_path).returncode == 0

    arks = kubectl.get("crd", CRD)
    assert_refused(release.try_upgrade({}, *FORCE), kubectl, arks)
    assert_handed_over(release, "true")
    assert release.helm("uninstall", "ark").returncode == 0
    install(release)


@pytest.mark.parametrize("flags", [[], AS_ARK], ids=["client-side", "server-side"])
def test_crds_that_ark_replaced_after_an_uninstall_are_arks(release, flags):
    install(release)
    assert release.helm("uninstall", RELEASE).returncode == 0
    arks = apply_arks_crd(release.kubectl, *flags)
    assert arks["metadata"]["labels"]["app.kubernetes.io/part-of"] == "pillion"

    assert_refused(release.try_upgrade({}, *FORCE), release.kubectl, arks)
    assert_handed_over(release, "true")


def test_an_upgrade_does_not_take_the_installs_consent_for_its_own(release):
    install(release, {"crds": {"takeOver": True}})
    install(release, {}, "--reset-then-reuse-values")
    arks = apply_arks_crd(release.kubectl, *AS_ARK)

    refused = release.try_upgrade({}, "--reset-then-reuse-values", *FORCE)
    assert_refused(refused, release.kubectl, arks, consent=3)
    assert_handed_over(release, 3)


def test_an_upgrade_does_not_conflict_with_cert_managers_ca_bundle(release):
    issuer, values = CertManager(release.kubectl), {"tls": {"provider": "cert-manager"}}
    install(release, values, "--server-side=true")
    rendered = release.helm("template", RELEASE, CHART, "--dry-run=server", *VERSION, values=values)
    assert rendered.returncode == 0, rendered.stderr
    issuer.issue()
    injected = bundles(release.kubectl)

    install(release, {**values, "webhook": {"timeoutSeconds": 7}}, "--server-side=true")
    assert release.kubectl.get(WEBHOOKS, RELEASE)["webhooks"][0]["timeoutSeconds"] == 7
    assert bundles(release.kubectl) == injected


def test_helms_ca_outlives_upgrades_and_renewals(release):
    install(release)
    first = release.kubectl.secret("pillion-webhook-tls")
    install(release)
    assert release.kubectl.secret("pillion-webhook-tls") == first

    release.kubectl("delete", "secret", "pillion-webhook-tls")
    install(release)
    renewed = release.kubectl.secret("pillion-webhook-tls")["tls.crt"]
    assert renewed != first["tls.crt"]
    assert bundles(release.kubectl) == {first["ca.crt"]}
    leaf, ca = (x509.load_pem_x509_certificate(pem.encode()) for pem in (renewed, first["ca.crt"]))
    leaf.verify_directly_issued_by(ca)


@pytest.mark.long
def test_the_broker_comes_and_goes_with_its_value_under_the_same_ca(release):
    install(release)
    ca, on = release.kubectl.secret("pillion-ca")["tls.crt"], {"broker": {"enabled": True}}
    install(release, on | {"networkPolicy": {"enabled": True}})
    first = release.kubectl.secret("pillion-broker-tls")
    assert first["ca.crt"] == ca
    install(release, on)
    assert release.kubectl.secret("pillion-broker-tls") == first

    install(release)
    wait_until(lambda: not release.kubectl.get("crd", "toolapprovals.pillion.dev"), "the CRD to go")
    assert not release.kubectl.get("clusterrole", "pillion-approver")


@pytest.mark.long
def test_an_upgrade_keeps_the_key_that_the_broker_made_and_logins_go_with_their_value(release):
    install(release, {"broker": BROKER})
    secret = release.kubectl.get("secret", "pillion-broker-key") | {"data": {"key": "bWFkZQ=="}}
    release.kubectl("replace", "-f", "-", input=json.dumps(secret))
    for flags in ([], ["--server-side=false"]):
        install(release, {"broker": BROKER | {"replicas": len(flags) + 1}}, *flags)
        assert release.kubectl.secret("pillion-broker-key") == {"key": "made"}

    install(release, {"broker": BROKER | {"loginURL": ""}})
    wait_until(lambda: not release.kubectl.get("crd", "userlogins.pillion.dev"), "the CRD to go")


def test_an_upgrade_updates_the_crds(release, tmp_path):
    install(release)
    newer = shutil.copytree(CHART, tmp_path / "pillion")
    definition = newer / "templates/crds/mcpservers.yaml"
    crd = yaml.safe_load(definition.read_text())
    crd["spec"]["names"]["shortNames"] = ["newer"]
    definition.write_text(yaml.safe_dump(crd))

    done = release.helm("upgrade", RELEASE, newer, values=SELF_SIGNED)
    assert done.returncode == 0, done.stderr
    assert release.kubectl.get("crd", CRD)["spec"]["names"]["shortNames"] == ["newer"]


def test_a_dead_webhook_blocks_only_the_pods_that_it_would_inject(release):
    kubectl = release.kubectl
    install(release, {"excludedNamespaces": ["spared"]})
    enabled, opt_in = kubectl.new_namespace(), kubectl.new_namespace("opt-in")
    wait_until(lambda: calls_webhook(enabled), "the webhook configuration")

    assert not calls_webhook(enabled, labels={"pillion.dev/inject": "disabled"})
    assert not calls_webhook(opt_in)
    assert calls_webhook(opt_in, labels={"pillion.dev/inject": "enabled"})
    assert not calls_webhook(kubectl.new_namespace(inject=None))

    kubectl("label", "namespace", "kube-system", "pillion.dev/inject=enabled")
    assert not calls_webhook(kubectl.within("kube-system"))
    assert not calls_webhook(kubectl)
    assert not calls_webhook(kubectl.new_namespace(name="cert-manager"))
    assert not calls_webhook(kubectl.new_namespace(name="spared"))


def test_uninstalling_keeps_users_resources_and_blocks_no_pod(release):
    install(release)
    team = release.kubectl.new_namespace()
    team.apply(mcp_server("kept"))
    wait_until(lambda: calls_webhook(team), "the webhook configuration")

    assert release.helm("uninstall", RELEASE).returncode == 0
    wait_until(lambda: not calls_webhook(team), "admission without the webhook")
    assert team.get("mcpserver", "kept")
    install(release)
