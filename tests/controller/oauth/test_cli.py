"""The CLI's side of a login, against a scripted login API. tests/apiserver has the real one."""

import socket
from types import SimpleNamespace

import pytest

from pillion_cli.auth import login
from pillion_cli.auth.login_api import LoginApi
from pillion_core.errors import PillionError
from pillion_kube.login import routes
from tests.controller.oauth.world import TOKENS

SERVER = {"metadata": {"uid": "uid"}, "spec": {"authorization": TOKENS}}
CLUSTER = SimpleNamespace(namespace="team", get=lambda *_: SERVER, patch=lambda *_: None)


def api(remote, verb, answer, host="127.0.0.1"):
    url = remote.origin.replace("127.0.0.1", host)
    remote.documents[url + routes.action("notes", verb)] = answer
    return LoginApi(CLUSTER, "notes", url)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_port_forward_is_not_reached_through_the_users_proxy(remote, monkeypatch, host):
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{dead_proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert api(remote, "logout", {"noop": True}, host).logout(False, False) == {"noop": True}


def test_an_api_url_that_leads_to_something_else_is_named(remote):
    with pytest.raises(PillionError, match="is not Pillion's login API"):
        login.run(api(remote, "start", {"ok": True}), False, (), 0, 1, print)
    with pytest.raises(PillionError, match="is not Pillion's login API"):
        api(remote, "logout", {"ok": True}).logout(False, False)


def test_the_relay_passes_on_only_this_logins_callback():
    controller = SimpleNamespace(callback=lambda query: (200, query.encode()))
    with login._Relay(("127.0.0.1", 0), login._Handler) as relay:
        relay.api = controller
        assert relay.page_for(routes.CALLBACK)[0] == 404
        relay.state = ["s"]
        for target in (routes.CALLBACK, f"{routes.CALLBACK}?state=t", "/other?state=s"):
            assert relay.page_for(target)[0] == 404
        assert relay.page_for(f"{routes.CALLBACK}?state=s&code=c") == (200, b"state=s&code=c")


def test_a_url_for_another_program_is_not_opened(remote):
    started = {"auth_id": "id", "authorization_url": "file:///notes?state=s"}
    with pytest.raises(PillionError, match="authorization URL is not valid"):
        login.run(api(remote, "start", started), False, (), 0, 1, print)
