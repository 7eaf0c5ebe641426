"""A link, and each URL after it, logs in only its own user, in the browser that signed in."""

import httpx2
import pytest

from tests.oidc.provider import TRUST, Oidc, client
from tests.oidc.server import Protected
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long


def test_a_url_that_reaches_another_browser_logs_nobody_in(new_site, ingress, browser):
    own = client("registered", "its-secret", f"{ingress.url}/callback")
    with (
        Oidc(clients=[own], registration=False) as provider,
        Protected(provider).running() as notes,
    ):
        site = new_site(notes.url)
        page = browser.visit(site.link("eve"), "eve")
        assert f"redirect URI {ingress.url}/callback" in page.text and "clientID" in page.text
        site.serve(notes.url, secret="its-secret", clientID="registered")

        def at_provider():
            return browser.visit(site.link("eve"), "eve", stop_at=provider.issuer)

        trail = wait_until(
            lambda: (page := at_provider()).status == 200 and page.trail, "the client"
        )
        [passed_on] = [url for url in trail if url.startswith(f"{provider.issuer}/auth?")]
        page = browser.visit(passed_on, "ada")
        assert page.status == 400 and "another browser" in page.text
        assert provider.events("granted") == [] and "loginUrl" in site.answer("eve")

        page = browser.visit(site.link("eve"), "eve", deny_at=provider.issuer)
        assert "access_denied" in page.text and "loginUrl" in site.answer("eve")
        page = browser.visit(site.link("eve"), "eve")
        assert provider.inspect(site.answer("eve")["accessToken"])["sub"] == "eve"
        assert browser.visit(page.trail[-1], "eve").status == 400
        assert len(provider.events("granted")) == 1 and provider.events("refused") == []


def test_someone_who_signed_in_with_their_other_account_is_asked_again(site, browser):
    link = site.link("work")
    assert browser.visit(link, "home", profile="both").status == 403
    page = browser.visit(link, "work", profile="both", stop_at="https:")
    assert any("prompt=login" in url for url in page.trail)


def test_the_public_port_has_only_the_pages_and_shows_a_strangers_text_as_text(site, ingress):
    with httpx2.Client(verify=TRUST, base_url=ingress.url) as stranger:
        for path in ("/v1/users/token", "/metrics", "/docs"):
            assert (
                httpx2.post(f"http://127.0.0.1:{ingress.login_ports[0]}{path}").status_code == 404
            )
        link = site.link("ada")
        for path in (link[:-3], "/login/%00é", "/signed-in?state=é&code=a", "/callback"):
            assert stranger.get(path).status_code == 400

        redirect = stranger.get(link)
        cookie = redirect.headers["Set-Cookie"]
        assert cookie.startswith("__Host-") and "HttpOnly" in cookie and "Secure" in cookie
        state = {"state": httpx2.URL(redirect.headers["Location"]).params["state"]}
        page = stranger.get("/signed-in", params=state | {"error": "<script>"})
        assert "&lt;script&gt;" in page.text and "<script>" not in page.text
        page = stranger.get("/signed-in", params=state | {"code": "a", "iss": "https://127.0.0.2"})
        assert "another issuer" in page.text
        assert "invalid_grant" in stranger.get("/signed-in", params=state | {"code": "a"}).text
        assert 429 in {stranger.get("/signed-in", params=state).status_code for _ in range(150)}
    assert site.logins() == {}
