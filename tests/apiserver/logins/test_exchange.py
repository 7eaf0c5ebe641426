"""The mode exchange, from a sidecar through the broker to a real provider."""

from tests.grants.exchanging import client
from tests.support.kube import manifests


def test_a_pod_gets_each_users_exchanged_token_and_a_new_one_after_a_401(site, oidc, notes):
    site.kubectl.apply(manifests.secret("clients", {"company": "company-secret\n"}))
    site.serve(notes.url, mode="exchange", **client("company"))
    for name in ("ada", "bob"):
        answer = site.sidecar.wait_for("accessToken", oidc.jwt(name))
        found = oidc.inspect(answer["accessToken"])
        assert (found["sub"], found["aud"], found["client_id"]) == (name, notes.url, "at-company")
        assert 0 < answer["seconds"] < found["exp"] - found["iat"]
    token = answer["accessToken"]
    assert site.answer("bob")["accessToken"] == token
    assert site.answer("bob", rejected=token)["accessToken"] != token
    assert site.sidecar.token(oidc.jwt("bob", aud="another"))["code"] == "bad-user"
    assert site.sidecar.token(oidc.jwt("eve", suspended=True))["code"] == "denied"
