import copy

import msgspec
import pytest

from pillion_webhook.inject import exposure, settings
from pillion_webhook.inject import pod as pods
from pillion_webhook.inject.errors import MalformedError, RefusalError
from tests.webhook.build import SETTINGS, container, decide, inject, named, pod, proxy, refusal

URL = "https://pillion-broker.pillion-system.svc"
WITH_BROKER = msgspec.structs.replace(SETTINGS, broker=settings.Broker(URL))


def token_volume(name, audience):
    sources = [{"configMap": {"name": "a"}}, {"serviceAccountToken": {"audience": audience}}]
    return {"name": name, "projected": {"sources": sources}}


def mounting(volume, name="agent"):
    return container(name, volumeMounts=[{"name": volume, "mountPath": "/token"}])


def test_the_sidecar_alone_gets_the_brokers_address_and_a_token_for_it():
    injected = inject(pod(automountServiceAccountToken=False), WITH_BROKER)
    (source,) = injected["spec"]["volumes"][-1]["projected"]["sources"]
    assert source["serviceAccountToken"]["audience"] == "pillion-broker"
    assert proxy(injected)["volumeMounts"][-1]["name"] == injected["spec"]["volumes"][-1]["name"]
    assert {"name": "PILLION_BROKER_URL", "value": URL} in proxy(injected)["env"]
    assert "broker" not in str(named(injected, "agent")).lower()
    assert injected["spec"]["automountServiceAccountToken"] is False


def test_without_a_broker_a_pod_gets_nothing_of_it():
    assert "broker" not in str(inject(pod())).lower()


@pytest.mark.parametrize("labels", [{}, {"pillion.dev/inject": "disabled"}])
@pytest.mark.parametrize("chosen", [SETTINGS, WITH_BROKER])
def test_a_container_may_not_project_a_token_of_its_own_for_the_broker(labels, chosen):
    raw = pod(mounting("mine"), volumes=[token_volume("mine", "pillion-broker")], labels=labels)
    assert 'container "agent" mounts "mine", a token for' in refusal(raw, chosen)


def test_a_token_for_another_audience_is_no_concern_of_pillions():
    assert decide(pod(mounting("mine"), volumes=[token_volume("mine", "vault")]), WITH_BROKER).patch


def test_a_mount_of_the_volume_that_is_yet_to_be_added_is_refused():
    raw = pod(initContainers=[mounting("pillion-broker", "setup")])
    assert 'container "setup" mounts "pillion-broker"' in refusal(raw, WITH_BROKER)


def test_a_debug_container_may_not_mount_the_token():
    before = inject(pod(), WITH_BROKER)
    after = copy.deepcopy(before)
    after["spec"]["ephemeralContainers"] = [mounting("pillion-broker", "debug")]
    with pytest.raises(RefusalError, match='container "debug" mounts'):
        exposure.check(pods.read(after), WITH_BROKER, pods.read(before))


def test_another_volume_may_not_have_the_tokens_name():
    raw = pod(volumes=[{"name": "pillion-broker", "emptyDir": {}}])
    assert "rename yours" in refusal(raw, WITH_BROKER)


def test_copies_of_an_injected_pod_are_admitted_with_one_token():
    injected = inject(pod(), WITH_BROKER)
    assert decide(injected, WITH_BROKER).patch == []
    del injected["spec"]["initContainers"]
    assert inject(injected, WITH_BROKER)["spec"]["volumes"] == injected["spec"]["volumes"]


@pytest.mark.parametrize("url", ["http://broker", "broker", "https://broker/$(X)", ""])
def test_the_brokers_address_must_be_https(url):
    with pytest.raises(MalformedError, match=r"broker\.url"):
        settings.read({"broker": {"url": url}})
