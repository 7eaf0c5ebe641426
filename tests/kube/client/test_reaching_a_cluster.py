"""From a kubeconfig to an answer. tests/apiserver has the real API server."""

import contextlib
import os

import pytest
from aiohttp import test_utils, web

from pillion_kube.client.api import Kube, KubeError
from pillion_kube.client.kubeconfig import KubeconfigError, load
from tests.support.kube.kubeconfigs import kubeconfig, use_two_files
from tests.support.processes import free_port


@pytest.fixture
def two_files(tmp_path, monkeypatch):
    return use_two_files(tmp_path, monkeypatch)


def test_an_exec_plugin_gives_the_token(tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = f'{{"apiVersion": "{version}", "kind": "ExecCredential", "status": {{"token": "t"}}}}'
    plugin = {"exec": {"apiVersion": version, "command": "echo", "args": [answer]}}
    target = load(kubeconfig(tmp_path / "a", "cloud", plugin))
    assert target.credentials() == {"Authorization": "Bearer t"}


def test_an_empty_file_among_several_is_passed_over(two_files, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([os.devnull, *two_files]))
    assert load().namespace == "team-a"


@pytest.mark.parametrize(
    ("user", "cluster", "reason"),
    [
        ({"token": "hunter2\u00e9"}, None, "token cannot be sent"),
        ({"tokenFile": "gone"}, None, "No such file"),
        ({"exec": {"apiVersion": "v1", "command": "false"}}, None, "plugin false gave no"),
        (None, {"insecure-skip-tls-verify": True}, "server must be"),
        (None, {"server": "https://a..b"}, "server must be"),
        (None, {"server": "https://127.0.0.1:1", "proxy-url": "::hunter2"}, "proxy"),
    ],
)
def test_a_kubeconfig_that_cannot_work_is_refused_with_the_cause(tmp_path, user, cluster, reason):
    with pytest.raises(KubeconfigError, match=reason) as caught:
        load(kubeconfig(tmp_path / "a", "work", user, cluster))
    assert "hunter2" not in str(caught.value)


def test_a_kubeconfig_in_utf_16_is_read(tmp_path):
    file = tmp_path / "a"
    kubeconfig(file, "work", namespace="team-a")
    file.write_text(file.read_text(), "utf-16")
    assert load(str(file)).namespace == "team-a"


@pytest.mark.parametrize(
    ("server", "proxy"),
    [
        ("https://api.example.test", "http://egress.test:3128"),
        ("https://api.corp.test", None),
        ("https://127.0.0.1:6443", None),
    ],
)
def test_proxy_variables_apply_as_in_kubectl(tmp_path, monkeypatch, server, proxy):
    monkeypatch.setenv("https_proxy", "http://egress.test:3128")
    monkeypatch.setenv("no_proxy", ".corp.test")
    assert load(kubeconfig(tmp_path / "a", "work", cluster={"server": server})).proxy == proxy


@contextlib.asynccontextmanager
async def behind_a_proxy(folder, answer):
    """A client whose server is not there, and whose proxy-url answers in its place."""
    async with test_utils.RawTestServer(answer) as proxy:
        cluster = {
            "server": f"http://127.0.0.1:{free_port()}",
            "proxy-url": str(proxy.make_url("")),
        }
        kube = Kube(load(kubeconfig(folder / "a", "work", cluster=cluster)), "test")
        try:
            yield kube
        finally:
            await kube.close()


async def test_a_request_takes_the_proxy_url_and_its_answer_sets_the_clock(tmp_path):
    async def answer(request):
        version = {"gitVersion": request.headers["Authorization"]}
        return web.json_response(version, headers={"Date": "Thu, 01 Jan 2015 00:00:00 GMT"})

    async with behind_a_proxy(tmp_path, answer) as kube:
        assert await kube.request("GET", "/version") == {"gitVersion": "Bearer work-token"}
    assert kube.now.isoformat() == "2015-01-01T00:00:00+00:00"


@pytest.mark.parametrize("text", ['{"status": "ok"}', "[]", "<html>"])
async def test_a_server_that_is_not_kubernetes_is_named(tmp_path, text):
    async def answer(request):
        return web.Response(text=text)

    async with behind_a_proxy(tmp_path, answer) as kube:
        with pytest.raises(KubeError, match="not as Kubernetes does"):
            await kube.request("GET", "/version")
