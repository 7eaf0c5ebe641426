"""What becomes of logins when their server, their provider or the broker's key changes."""

import json

import pytest
from starlette.responses import JSONResponse

from tests.apiserver.logins.parts import KEY_SECRET
from tests.cli.breaking import replaced
from tests.cli.invoking import problems
from tests.controller.oauth.remote import Remote
from tests.oidc.provider import Oidc, client
from tests.support.kube.helm import SYSTEM
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long


@pytest.fixture
def remote():
    with Remote().running() as running:
        yield running


def test_another_address_or_issuer_gets_no_old_token_and_a_deleted_server_leaves_none(
    site, oidc, notes, remote
):
    first = site.log_in("ada")
    site.serve(f"{notes.url}/moved")
    assert "address has changed" in site.wait_for_status("ada", "Ended")["message"]
    wait_until(
        lambda: site.answer("ada").get("code") == "outdated", "the old address to be refused"
    )
    site.sidecar.address = f"{notes.url}/moved"
    assert "loginUrl" in site.answer("ada") and site.sidecar.is_outdated(first)

    site.sidecar.address = notes.url
    site.serve(notes.url)
    assert (
        site.sidecar.wait_for("accessToken", oidc.jwt("ada"))["accessToken"] == first["accessToken"]
    )
    site.serve(notes.url, issuer=remote.issuer)
    site.link("ada")
    wait_until(lambda: "issuer has changed" in site.auth("users").stdout, "the cause")
    assert remote.token_requests == []

    site.kubectl("delete", "mcpserver", "notes")
    wait_until(lambda: not site.logins(), "the records to go", interval=0.2)
    wait_until(lambda: not oidc.inspect(first["accessToken"])["active"], "the revocation")
    wait_until(lambda: not site.kubectl.secret("pillion-broker-servers"), "the Secret to go")


def test_a_token_serves_through_an_outage_and_a_refusal_asks_for_a_new_login(
    new_site, remote, oidc
):
    site = new_site(remote.url)

    def lasting(seconds):
        def answer(form, answer):
            return JSONResponse(json.loads(answer().body) | {"expires_in": seconds})

        return answer

    remote.on_token = lasting(10)
    first = site.log_in("ada")
    assert first["seconds"] <= 5
    remote.outage = 503
    answers = []
    wait_until(lambda: answers.append(site.answer("ada")) or "code" in answers[-1], interval=0.2)
    assert {each["accessToken"] for each in answers[:-1]} == {first["accessToken"]}
    assert answers[-1]["code"] == "unavailable" and "503" in answers[-1]["message"]
    assert 1 <= len([url for url, _ in remote.requests if url.endswith("/token")]) - 1 <= 3

    remote.outage, remote.on_token = None, lasting(2)
    second = site.sidecar.wait_for("accessToken", oidc.jwt("ada"))
    assert second["accessToken"] != first["accessToken"] and second["stamp"] == first["stamp"]
    for code, phase in (("interaction_required", "Active"), ("invalid_grant", "Ended")):
        remote.on_token = lambda form, answer: JSONResponse({"error": code}, 400)  # noqa: B023
        wait_until(lambda: site.link("ada") and site.logins()["ada"]["status"]["phase"] == phase)  # noqa: B023
    remote.on_token = lasting(3600)
    assert site.log_in("ada")["stamp"] != first["stamp"]


def test_a_client_of_the_teams_own_is_not_sent_to_a_provider_that_the_server_names_later(
    new_site, remote, browser, ingress
):
    own = client("registered", "its-secret", f"{ingress.url}/callback")
    with Oidc(clients=[own], revocation=False) as provider:
        remote.resource |= {
            "authorization_servers": [provider.issuer],
            "scopes_supported": ["notes"],
        }
        site = new_site(remote.url, secret="its-secret", clientID="registered")
        site.log_in("ada")
        remote.resource["authorization_servers"] = [remote.issuer]
        for _ in range(2):
            assert "is bound to" in browser.visit(site.link("bob"), "bob").text
        assert remote.token_requests == []

        done = site.auth("logout", "--user", " ADA ")
        assert done.returncode == 0 and "has no revocation endpoint" in done.stderr
        assert "revoked" not in done.stdout and site.logins()["ada"].get("sealed", "") == ""


def test_a_lost_key_only_asks_users_to_log_in_again(site, kubectl, oidc):
    before = site.log_in("ada")
    system = kubectl.within(SYSTEM)
    system.patch("secret", KEY_SECRET, {"data": None})
    wait_until(lambda: all("loginUrl" in each.token(oidc.jwt("ada")) for each in site.sidecars))
    assert "another key" in site.wait_for_status("ada", "Ended")["message"]
    assert site.log_in("ada")["accessToken"] != before["accessToken"]


def test_the_commands_need_only_the_charts_role_and_say_what_they_could_not_do(site, cluster):
    site.log_in("ada")
    site.kubectl("create", "serviceaccount", "helpdesk")
    env = {"KUBECONFIG": str(cluster.kubeconfig_for(site.name, "helpdesk"))}
    assert "forbidden" in site.auth("users", env=env).stderr
    site.bind("pillion-user-logins", "ServiceAccount", "helpdesk")
    table = site.auth("users", env=env).stdout.splitlines()
    assert table[0].startswith("USER") and "Active" in table[1]
    missed = site.auth("logout", "--user", "bob", env=env)
    assert missed.returncode == 1 and "has no login of that user" in missed.stderr
    assert "--user USER" in site.auth("logout").stderr
    assert site.auth("logout", "--user", "ada", env=env).returncode == 0
    assert "Nobody has logged in" in site.auth("users", env=env).stdout


def test_check_says_what_a_server_for_users_lacks(site, kubectl):
    def found(result):
        return problems("-n", site.name, result=result).get("users", "")

    assert "older than the broker, so their calls for users are refused: agent" in found("warning")
    assert "login pages" not in found("failure")
    with replaced(kubectl, "crd", "userlogins.pillion.dev", "/spec/versions/0/served", False):
        wait_until(lambda: "users must log in to notes, and the broker has no" in found("failure"))
        assert "set the chart's broker.loginURL" in site.auth("users").stderr
    site.wait_until_served()
