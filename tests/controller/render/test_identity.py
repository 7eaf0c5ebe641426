"""Servers whose token is each user's or each pod's own."""

import pytest

from pillion_controller.render import namespaces
from pillion_controller.render.identity import Platform
from pillion_core import config
from tests.controller.objects import agent, core, override, resource, tool
from tests.controller.render import files
from tests.support.kube.manifests import from_secret

URL = "http://127.0.0.1:1/mcp"


def server(url=URL, headers=(), **pillion):
    spec = {
        "address": {"value": url},
        "headers": [{"name": name, "value": {"value": value}} for name, value in headers],
        "pillion": {"oauth": {"mode": "perUser"}, **pillion},
    }
    return resource("MCPServer", "notes", spec)


def rendered(*bodies, platform=None):
    return namespaces.render("team", files.Objects(*bodies), platform or Platform()).config()


def test_the_entry_has_the_mode_and_no_way_to_another_credential():
    [entry] = rendered(server(headers=[("X-Tenant", "blue")])).servers
    assert entry.identity.mode == "perUser"
    assert (entry.bearer, entry.login, entry.overrides.allow) == (None, None, ())
    assert entry.headers == {"X-Tenant": "blue"}
    assert entry.requires == ("identity",)


@pytest.mark.parametrize(
    ("platform", "fix"),
    [
        (Platform(has_broker=False), "broker.enabled"),
        (Platform(verifies_users=False), "broker.userIssuers"),
    ],
)
def test_a_server_that_needs_users_is_withheld_where_none_can_be_verified(platform, fix):
    [entry] = rendered(server(), platform=platform).servers
    assert fix in entry.withheld
    assert entry.url == ""


def test_with_no_cluster_the_server_is_withheld_and_the_others_are_served():
    plain = resource("MCPServer", "plain", {"address": {"value": URL}})
    result = files.render(server(), plain)
    assert [entry.withheld for entry in result.config.servers] == [
        "MCPServer default/notes: oauth.mode perUser needs a cluster",
        None,
    ]
    [warning] = result.warnings
    assert "needs a cluster" in warning


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (server(url="http://me:hunter2@127.0.0.1:1/mcp"), "cannot hold a user or a password"),
        (server(url=f"{URL}?api_key=hunter2"), "address: it holds a shared credential"),
        (server(headers=[("X-Api-Key", "hunter2")]), "header X-Api-Key: it holds a shared"),
    ],
)
def test_a_shared_credential_beside_the_mode_is_refused(manifest, cause):
    message = files.refusal(manifest)
    assert cause in message
    assert "hunter2" not in message


def test_a_gateways_key_goes_along_once_it_is_named():
    manifest = server(headers=[("X-Api-Key", "k")], overrides={"keep": ["x-api-key"]})
    assert rendered(manifest).servers[0].headers == {"X-Api-Key": "k"}


@pytest.mark.parametrize("header", [{"Authorization": "a"}, {"X-Who": from_secret("who", "name")}])
def test_an_agents_override_cannot_put_a_shared_credential_in(header):
    bodies = [server(), tool("search", "notes"), core("Secret", "who", data={"name": "YQ=="})]
    [entry] = rendered(*bodies, agent("writer", "search", overrides=[override(header)])).agents
    assert (entry.tools, entry.headers) == ((), {})
    assert "oauth.mode perUser" in entry.problems[0]


def test_the_settings_for_the_log_results_and_search_reach_the_sidecar():
    own = {"audit": {"arguments": "full"}, "results": {"maxCharacters": "500"}}
    listed = {"tools": {"alwaysListed": [" get_* "]}}
    plain = resource("MCPServer", "plain", {"address": {"value": URL}, "pillion": own | listed})
    result = config.loads(config.dumps(files.render(plain, agent("a", pillion=listed)).config))
    [entry] = result.servers
    assert (entry.audit_arguments, entry.max_characters) == ("full", 500)
    assert entry.tools.always_listed == result.agents[0].always_listed == ("get_*",)
