"""A pod's ServiceAccount tokens go to its sidecar alone, and only if it asks for them."""

import copy

import pytest

from pillion_core import conventions, workload
from pillion_webhook.inject import exposure
from pillion_webhook.inject import pod as pods
from pillion_webhook.inject.errors import RefusalError
from tests.webhook.build import SETTINGS, decide, inject, named, pod, proxy, refusal
from tests.webhook.inject.test_broker_token import WITH_BROKER, mounting, token_volume

ASK = {"workload-audiences": " https://login.example ,\r\n api://AzureADTokenExchange,"}


@pytest.mark.parametrize("chosen", [SETTINGS, WITH_BROKER])
def test_the_sidecar_alone_gets_a_token_for_each_audience(chosen):
    injected = inject(pod(ask=ASK, automountServiceAccountToken=False), chosen)
    volume, mount = injected["spec"]["volumes"][-1], proxy(injected)["volumeMounts"][-1]
    tokens = [source["serviceAccountToken"] for source in volume["projected"]["sources"]]
    assert {token["path"]: token["audience"] for token in tokens} == {
        workload.file_name(audience): audience
        for audience in ("https://login.example", "api://AzureADTokenExchange")
    }
    assert mount == {
        "name": volume["name"],
        "mountPath": conventions.WORKLOAD_TOKENS_FOLDER,
        "readOnly": True,
    }
    assert "volumeMounts" not in named(injected, "agent")


@pytest.mark.parametrize("ask", [{}, {"workload-audiences": ""}, {"workload-audiences": " , "}])
def test_a_pod_that_names_no_audience_gets_no_token(ask):
    assert "serviceAccountToken" not in str(inject(pod(ask=ask))["spec"])


@pytest.mark.parametrize(
    ("audiences", "cause"),
    [
        ("notes,pillion-broker", "is the broker's"),
        ("https://kubernetes.default.svc.cluster.local", "API server's"),
        ("https://kubernetes.default.svc", "API server's"),
        ("k3s", "API server's"),
        ("notes wiki", "with no space"),
        ('["notes"]', "with no space, comma, quote"),
        (",".join(f"a{number}" for number in range(17)), "more than 16 audiences"),
    ],
)
def test_an_audience_that_must_not_be_shown_is_refused(audiences, cause):
    assert cause in refusal(pod(ask={"workload-audiences": audiences}))


def test_no_other_container_may_mount_the_tokens():
    assert 'container "agent" mounts' in refusal(pod(mounting("pillion-workload"), ask=ASK))
    before = inject(pod(ask=ASK))
    after = copy.deepcopy(before)
    after["spec"]["ephemeralContainers"] = [mounting("pillion-workload", "debug")]
    with pytest.raises(RefusalError, match='container "debug" mounts'):
        exposure.check(pods.read(after), SETTINGS, pods.read(before))


def test_a_pod_may_not_put_tokens_of_its_own_in_their_place():
    raw = pod(ask=ASK, volumes=[token_volume("pillion-workload", "")])
    assert "rename yours" in refusal(raw)


def test_copies_of_an_injected_pod_are_admitted_with_the_same_tokens():
    injected = inject(pod(ask=ASK))
    assert decide(injected).patch == []
    del injected["spec"]["initContainers"]
    assert inject(injected)["spec"]["volumes"] == injected["spec"]["volumes"]
