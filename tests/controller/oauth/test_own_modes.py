"""What the status says of a server that takes each user's or each pod's own token."""

import pytest

from pillion_controller.reconcilers import status
from pillion_controller.render.identity import Platform
from tests.controller.oauth.world import World

EXCHANGE = {"mode": "exchange", "clientID": "pillion"}
ID_JAG = {**EXCHANGE, "exchange": {"flow": "idJag", "idpClient": {"clientID": "idp"}}}
DIRECT = {"mode": "workload", "workload": {"flow": "direct"}}


def world_with(remote, oauth):
    world = World()
    world.apply(remote.url, authorization=None, oauth=oauth)
    return world


@pytest.mark.parametrize(
    ("oauth", "with_metadata", "without"),
    [
        ({"mode": "perUser"}, "PerUserCredentials", "AuthorizationDiscoveryFailed"),
        (EXCHANGE, "PerUserCredentials", "PerUserCredentials"),
        (ID_JAG, "PerUserCredentials", "AuthorizationDiscoveryFailed"),
        ({"mode": "workload"}, "PerPodCredentials", "AuthorizationDiscoveryFailed"),
        (DIRECT, "PerPodCredentials", "PerPodCredentials"),
    ],
)
async def test_a_refusal_is_no_fault_unless_no_token_could_be_had(
    remote, oauth, with_metadata, without
):
    world = world_with(remote, oauth)
    found = await world.probe()
    assert found.failure.reason == with_metadata
    assert (found.authorization.state, found.authorization.mode) == (None, oauth["mode"])
    remote.documents.clear()
    found = await world.probe()
    assert found.failure.reason == without
    assert found.authorization.token_endpoint == f"{remote.issuer}/token"
    assert world.events == []


async def test_the_metadata_outlasts_an_outage_but_not_a_new_address(remote):
    world = world_with(remote, {"mode": "workload"})
    await world.probe()
    address, remote.url = remote.url, f"{remote.origin}/moved"
    remote.fallback.status_code = 503
    found = await world.probe()
    assert not found.is_unlistable
    assert found.authorization.resource == address
    world.apply(f"{remote.origin}/other", authorization=None, oauth={"mode": "workload"})
    assert (await world.probe()).authorization.token_endpoint is None


@pytest.mark.parametrize(
    ("lacking", "fix"),
    [
        ("registration_endpoint", "spec.pillion.oauth.clientID"),
        ("code_challenge_methods_supported", "spec.pillion.oauth.assumePKCE"),
    ],
)
async def test_a_provider_at_which_no_user_could_log_in_is_a_fault(remote, lacking, fix):
    del remote.metadata[lacking]
    failure = (await world_with(remote, {"mode": "perUser"}).probe()).failure
    assert failure.reason == "LoginUnavailable"
    assert fix in failure.message
    mended = {"mode": "perUser", "clientID": "pillion", "assumePKCE": True}
    assert (await world_with(remote, mended).probe()).is_unlistable


async def test_pins_that_can_never_be_made_are_a_fault(remote):
    world = world_with(remote, {"mode": "perUser"})
    world.body()["spec"]["pillion"]["tools"] = {"pin": True}
    failure = (await world.probe()).failure
    assert failure.reason == "ToolsNotPinned"
    assert "listingTokenRef" in failure.message


@pytest.mark.parametrize("oauth", [{"mode": "perUser"}, EXCHANGE, DIRECT])
async def test_a_server_that_demands_dpop_is_withheld(remote, oauth):
    remote.resource["dpop_bound_access_tokens_required"] = True
    world = world_with(remote, oauth)
    failure = status.under_mode(await world.probe(), *await world.resolve(), Platform()).failure
    assert failure.reason == "DPoPNotSupported"


async def test_a_server_that_is_up_but_withheld_says_what_the_installation_lacks(remote):
    world = world_with(remote, {"mode": "perUser"})
    lacking = Platform(verifies_users=False)
    failure = status.under_mode(await world.probe(), *await world.resolve(), lacking).failure
    assert failure.reason == "NoUserIssuers"
    assert "broker.userIssuers" in failure.message


async def test_there_is_no_shared_login_to_start_or_end(remote):
    world = world_with(remote, {"mode": "perUser"})
    for answer in (await world.start(), await world.logout()):
        assert answer.status_code == 409
        assert "pillion auth users notes -n team" in answer.json()["detail"]
