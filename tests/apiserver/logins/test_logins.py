"""A user's own login, from the link to the logout, in a real browser and across two brokers."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import wait_until


def test_users_log_in_by_their_links_are_refreshed_once_and_leave_one_by_one(
    site, oidc, notes, browser
):
    registered = len(oidc.events("registered"))
    waiting = site.answer("ada")
    assert not site.sidecar.is_outdated(waiting)
    page = browser.visit(waiting["loginUrl"], "bob")
    assert page.status == 403 and "signed in as bob" in page.text and site.logins() == {}

    tokens = {user: site.log_in(user) for user in ("ada", "bob")}
    assert len(oidc.events("registered")) == registered + 1
    for sidecar in site.sidecars:
        wait_until(lambda: sidecar.is_outdated(waiting), "the news of the login")  # noqa: B023
        for user, answer in tokens.items():
            assert sidecar.token(oidc.jwt(user))["accessToken"] == answer["accessToken"]
            found = oidc.inspect(answer["accessToken"])
            assert (found["sub"], found["aud"]) == (user, notes.url)

    # The provider ends the whole login if it gets one refresh token twice.
    granted, old = len(oidc.events("granted")), tokens["ada"]["accessToken"]
    with ThreadPoolExecutor(8) as threads:
        answers = threads.map(lambda each: each.token(oidc.jwt("ada"), old), site.sidecars * 4)
        [renewed] = {answer["accessToken"] for answer in answers}
    assert renewed != old and oidc.inspect(renewed)["sub"] == "ada"
    assert [event["type"] for event in oidc.events("granted")[granted:]] == ["refresh_token"]
    assert "loginUrl" in site.answer("ada", rejected=renewed)

    secrets = [value for item in site.kubectl.items("secrets") for value in item["data"].values()]
    stored = json.dumps(site.logins()) + "".join(
        base64.b64decode(each).decode() for each in secrets
    )
    assert not [token for token in oidc.issued() if token in stored]

    listed = json.loads(site.auth("users", "-o", "json").stdout)["users"]
    assert [(each["subject"], each["state"]) for each in listed] == [
        ("ada", "Active"),
        ("bob", "Active"),
    ]
    done = site.auth("logout", "--user", "ada")
    assert done.returncode == 0 and "The provider revoked the tokens" in done.stdout, done.stderr
    assert not oidc.inspect(renewed)["active"]
    for sidecar in site.sidecars:
        wait_until(lambda: sidecar.is_outdated(tokens["ada"]), "the news of the logout")  # noqa: B023
        assert "loginUrl" in sidecar.token(oidc.jwt("ada"))
        assert not sidecar.is_outdated(tokens["bob"])
    assert oidc.inspect(site.answer("bob")["accessToken"])["sub"] == "bob"


def test_a_sidecar_gets_only_what_it_selects_for_a_user_whom_it_proves(site, oidc):
    jwt = oidc.jwt("ada", groups=["oncall"])
    user = site.sidecar.verify(jwt)
    assert (user["issuer"], user["subject"]) == (oidc.issuer, "ada")
    assert user["claims"]["groups"] == ["oncall"] and 3500 < user["seconds"] <= 3600
    for bad in (oidc.jwt("ada", -1), oidc.jwt("ada", aud="other"), jwt[:-8], "words"):
        assert site.sidecar.verify(bad)["code"] == site.sidecar.token(bad)["code"] == "bad-user"

    def ask(name, *flags, **options):
        site.sidecar.pod_token = site.pod(name, *flags, **options).token
        return site.sidecar.token(jwt).get("code")

    inline = json.dumps([{"name": "notes", "url": site.sidecar.address}])
    assert ask("chosen", "--servers=notes") is None
    assert ask("other", "--servers=files") == "forbidden"
    assert ask("inline", f"--inline={inline}") == "outdated"
    assert ask("plain", has_sidecar=False) == site.sidecar.verify(jwt)["code"] == "forbidden"


def test_an_approval_shows_the_verified_user_and_joins_no_other_users(site, oidc):
    pod = site.pod("asker")
    tickets = [pod.open(server="notes", user=oidc.jwt(name, email="a@b.c")) for name in "aab"]
    assert tickets[0]["id"] == tickets[1]["id"] != tickets[2]["id"]
    shown = site.record(tickets[2]["id"])["spec"]["request"]["user"]
    assert shown == {"issuer": oidc.issuer, "subject": "b", "display": "a@b.c"}
    assert pod.open(server="notes", user=oidc.jwt("a", -1))["code"] == "bad-user"
