"""How the chart tells its own CRDs from Ark's. tests/apiserver has the installs."""

import json

from tests.support.kube.helm import CHART, RELEASE, helm, template

ARK = "--api-versions=ark.mckinsey.com/v1alpha1/"


def test_the_preflight_covers_each_crd_and_would_recognise_it():
    preflight = (CHART / "templates/preflight.yaml").read_text()
    crds = [item["spec"] for item in template() if item["kind"] == "CustomResourceDefinition"]
    assert crds
    for crd in crds:
        assert f'"{crd["names"]["plural"]}"' in preflight
        assert "Pillion" in json.dumps(crd["versions"])


def test_neither_helm_nor_argo_cd_may_delete_a_crd_of_users_resources():
    crds = [item["metadata"] for item in template() if item["kind"] == "CustomResourceDefinition"]
    assert len(crds) == 5
    for crd in crds:
        assert crd["annotations"]["helm.sh/resource-policy"] == "keep"
        assert crd["annotations"]["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"


def test_given_a_clusters_kinds_as_by_argo_cd_the_chart_stops_beside_ark():
    done = helm("template", RELEASE, CHART, "--kube-version=1.34.0", ARK + "Team")
    assert done.returncode != 0
    assert "--set crds.takeOver=true" in done.stderr
    assert template({"crds": {"takeOver": True}}, ARK + "Team") == template({}, ARK + "MCPServer")
