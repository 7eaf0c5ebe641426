"""examples/oauth, with each address swapped for the local server's."""

import pytest
import yaml

from pillion_kube.login import routes
from pillion_kube.resources.kinds import MCP_SERVER
from tests.controller.oauth.world import NAMESPACE, World
from tests.support.processes import ROOT

REDIRECT = routes.loopback_callback(routes.CALLBACK_PORT)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/oauth/*.yaml")), ids=lambda p: p.stem)
async def test_an_example_becomes_authorized(remote, path):
    world = World()
    *others, server = yaml.safe_load_all(path.read_text())
    name = server["metadata"]["name"]
    server["spec"]["address"] = {"value": remote.url}
    server["metadata"] |= {"namespace": NAMESPACE, "uid": "uid", "annotations": {}}
    world.kube.put(MCP_SERVER, server)
    for secret in (body for body in others if body["kind"] == "Secret"):
        metadata = secret["metadata"]
        world.put_secret(metadata["name"], metadata.get("labels", {}), **secret["stringData"])
    remote.authority.add_client(
        "CLIENT_ID", secret="CLIENT_SECRET", method="client_secret_post", redirect_uris=[REDIRECT]
    )
    if "clientCredentials" not in server["spec"]["authorization"]:
        await world.login(name)
    assert (await world.probe(name)).authorization.state == "Authorized"


@pytest.mark.parametrize("path", ["docs/oauth.md", "examples/oauth/registered-client.yaml"])
def test_users_are_told_the_real_redirect_uri(path):
    assert REDIRECT in (ROOT / path).read_text()
