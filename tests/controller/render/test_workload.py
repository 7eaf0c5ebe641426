"""Which token a pod is told to present, and where."""

import jwt
import pytest

from pillion_controller.machinery.own_token import api_audiences
from pillion_controller.render import workload
from pillion_core.config import Identity, ServerConfig
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.mcpserver import MCPServer

ADDRESS = "https://notes.example/mcp"
ISSUER = "https://login.example/realms/a"
ENDPOINT = f"{ISSUER}/token"
FOUND = {
    "resource": "https://notes.example",
    "authorizationServers": ["https://other.example", ISSUER],
    "tokenEndpoint": ENDPOINT,
}
ENTRA = {"clientID": "app", "scopes": ["api://notes/.default"]}


def identity(given=None, found=FOUND, *, is_secret=False, api=(), **oauth):
    oauth = {"mode": "workload", "workload": given, **oauth}
    body = {
        "metadata": {"name": "notes", "namespace": "team"},
        "spec": {"address": {"value": ADDRESS}, "pillion": {"oauth": oauth}},
        "status": {"authorization": found},
    }
    entry = ServerConfig("notes", url=ADDRESS, secret_url=is_secret)
    return workload.identity(MCPServer.parse(body), entry, api)


def test_by_default_the_token_is_for_the_discovered_issuer():
    assert identity(scopes=["read write"]) == Identity(
        "workload", ISSUER, "jwtBearer", ENDPOINT, None, ("read", "write"), "https://notes.example"
    )


def test_a_server_with_no_metadata_needs_only_the_endpoint():
    made = identity({"tokenEndpoint": ENDPOINT}, None, sendResource=False)
    assert (made.audience, made.token_endpoint, made.resource) == (ENDPOINT, ENDPOINT, None)


def test_entra_gets_its_own_audience_and_no_resource():
    made = identity({"flow": "clientAssertion"}, issuer=ISSUER, **ENTRA)
    assert (made.audience, made.resource) == ("api://AzureADTokenExchange", None)


def test_a_server_that_checks_the_token_itself_is_its_audience():
    assert identity({"flow": "direct"}, None) == Identity("workload", ADDRESS, "direct")


@pytest.mark.parametrize("found", [None, {**FOUND, "resource": "https://earlier.example/mcp"}])
def test_no_endpoint_is_guessed_or_kept_from_an_earlier_address(found):
    with pytest.raises(workload.Undiscovered, match=r"workload\.tokenEndpoint"):
        identity(None, found)


@pytest.mark.parametrize(
    ("given", "oauth"),
    [
        ({"audience": "https://vault.example"}, {}),
        ({"audience": "notes"}, {}),
        ({"flow": "clientAssertion"}, ENTRA),
        (None, {"issuer": "https://vault.example"}),
    ],
)
def test_a_server_cannot_steer_a_token_for_someone_else_to_an_endpoint_of_its_choice(given, oauth):
    with pytest.raises(Unresolved, match="on the host of neither"):
        identity(given, **oauth)


@pytest.mark.parametrize("flow", ["direct", "jwtBearer"])
@pytest.mark.parametrize(
    ("audience", "cause"),
    [
        ("pillion-broker", "the broker's"),
        (" pillion-broker ", "the broker's"),
        ("https://kubernetes.default.svc", "API server's"),
        ("this-cluster", "API server's"),
        ("a,b", "no space, comma"),
    ],
)
def test_no_audience_of_the_api_server_or_the_broker_is_rendered(flow, audience, cause):
    with pytest.raises(Unresolved, match=cause):
        identity({"flow": flow, "audience": audience}, api=["this-cluster"], issuer=ISSUER)


def test_a_discovered_issuer_that_the_api_server_accepts_is_refused_too():
    with pytest.raises(Unresolved, match="API server's"):
        identity(api=[ISSUER])


@pytest.mark.parametrize(
    ("flow", "field"), [("direct", "audience"), ("jwtBearer", "tokenEndpoint")]
)
def test_nothing_is_derived_from_a_secret_address(flow, field):
    with pytest.raises(Unresolved, match=f"from a Secret, so set .*{field}"):
        identity({"flow": flow}, is_secret=True)


@pytest.mark.parametrize(
    ("claim", "read"), [(["a", "b"], ("a", "b")), ("api", ("api",)), (None, ())]
)
def test_the_api_servers_audiences_are_read_from_the_controllers_token(tmp_path, claim, read):
    assert api_audiences(tmp_path / "token") == ()
    (tmp_path / "token").write_text(jwt.encode({"aud": claim}, "k" * 32) + "\n")
    assert api_audiences(tmp_path / "token") == read
