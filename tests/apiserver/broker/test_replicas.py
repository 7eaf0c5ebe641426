"""Several brokers at once, and brokers that stop."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.kube.certificates import Authority
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def second(new_broker):
    with new_broker() as running:
        yield running


def test_equal_calls_at_two_replicas_share_a_request_that_one_claim_uses(team, pod, second):
    callers = [pod, pod.at(second)] * 4
    with ThreadPoolExecutor(len(callers)) as pool:
        for number in range(2):
            arguments = [f'{{"id": {number}}}'] * len(callers)
            [name] = set(pool.map(lambda each, text: each.open(text)["id"], callers, arguments))
            team.decide(name)
            claims = [
                pool.submit(caller.claim, name, f"the-claim-number-{index}")
                for index, caller in enumerate(callers)
            ]
            codes = sorted(claim.result().get("code", "granted") for claim in claims)
            assert codes == ["granted", *["not-claimable"] * 7]


def test_a_renewed_certificate_is_served_without_a_restart(second):
    authority = Authority("next-ca")
    second.renew_certificate(authority)
    trust = ssl.create_default_context(cadata=authority.certificate)
    assert httpx2.get(f"{second.url}/healthz", verify=trust).is_success
    assert second.metric("certificate_reloads_total", result="ok") == 1
    second.renew_certificate()


@pytest.mark.long
def test_a_stopping_replica_hands_its_waiting_calls_back(team, pod, new_broker):
    with new_broker(f"--namespace={team.name}") as leaving, ThreadPoolExecutor() as pool:
        name = pod.at(leaving).open()["id"]
        waiting = pool.submit(pod.at(leaving).wait, name)
        # A later request has been answered, so the earlier one has arrived.
        assert pod.at(leaving).wait(name, 0.5)["phase"] == "Pending"
        leaving.popen.terminate()
        assert waiting.result()["phase"] == "Pending"
        assert leaving.popen.wait() == 0
    team.decide(name)
    assert pod.claim(name)["phase"] == "Used"


@pytest.mark.long
def test_a_request_outlasts_a_restart_of_the_api_server(team, pod, cluster):
    name = pod.open()["id"]
    cluster.stop_apiserver()
    try:
        assert pod.wait(name, 0)["code"] == "unavailable"
    finally:
        cluster.start_apiserver()
    wait_until(lambda: team.try_deciding(name).is_success, "the decision")
    wait_until(lambda: pod.claim(name).get("phase") == "Used", "the claim")
