"""A real sidecar in the workload mode. tests/cluster has the kubelet's own tokens."""

import json

from pillion_core import workload
from tests.grants import providers
from tests.oidc.provider import CA
from tests.proxy.agents import succeeded, text_of
from tests.support.scripted import status


def identity(audience, **fields):
    return {"mode": "workload", "audience": audience, **fields}


def sent(server):
    return {call.http.headers.get("Authorization") for call in server.calls}


async def test_the_server_learns_the_service_account_from_its_own_provider(
    rig, vendor, vendor_server, tmp_path
):
    proof = providers.project(tmp_path, vendor.issuer)
    grant = {
        "tokenEndpoint": f"{vendor.issuer}/token",
        "clientId": "pods",
        "resource": vendor_server.url,
    }
    entry = {"name": "notes", "url": vendor_server.url, "ca": CA.certificate}
    entry["identity"] = identity(vendor.issuer, **grant)
    before = len(vendor.issued())
    proxy = await rig.proxy([entry], "--workload-tokens", tmp_path)
    agent = await rig.agent(proxy)
    for _ in range(3):
        assert text_of(await agent.call("notes__whoami")) == providers.ACCOUNT
    [token] = vendor.issued()[before:]
    assert proof not in vendor_server.seen
    assert proof not in proxy.output and token not in proxy.output


async def test_a_server_may_check_the_pods_token_itself_and_gets_each_new_one(rig, tmp_path):
    first, server = providers.project(tmp_path, "notes"), await rig.server()
    entry = server.entry(identity=identity("notes", flow="direct"))
    agent = await rig.agent(await rig.proxy([entry], "--workload-tokens", tmp_path))
    assert first not in text_of(await agent.call("one__echo", {"echoed": first}))
    assert sent(server) == {f"Bearer {first}"}
    second = providers.project(tmp_path, "notes", jti="renewed")
    server.next["tools/call"].append(status(401))
    assert succeeded(await agent.call("one__echo"))
    assert server.got("tools/call")[-1].http.headers["Authorization"] == f"Bearer {second}"


async def test_a_server_is_withheld_with_the_fix_while_its_token_is_missing_or_refused(
    rig, endpoint, tmp_path
):
    server = await rig.server()
    for audience in ("pillion-broker", "refused"):
        providers.project(tmp_path, audience)
    endpoint.answer = lambda form: providers.refusal("invalid_grant")
    causes = {
        "absent": f"add absent to the pod's annotation {workload.ANNOTATION}",
        "pillion-broker": "is the broker's",
        "refused": "(invalid_grant); it must trust this cluster's issuer",
    }
    entries = [
        server.entry(name, identity=identity(name, tokenEndpoint=endpoint.url)) for name in causes
    ]
    agent = await rig.agent(await rig.proxy(entries, "--workload-tokens", tmp_path))
    assert await agent.names() == []
    for name, cause in causes.items():
        assert cause in json.dumps(await agent.call(f"{name}__echo"))
    assert server.calls == []
    assert len(endpoint.forms) == 1
