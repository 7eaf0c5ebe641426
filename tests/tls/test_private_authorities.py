"""Every TLS client trusts a private CA as kubectl does, whichever Python runs it.

By default Python 3.13 refuses a CA without key-usage extensions, and 3.11 refuses an intermediate
CA without its root. So each half of these tests guards one version, and CI runs both.
"""

import base64
import contextlib
import http.server
import json
import ssl
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pillion_cli.cluster.diagnosis import control_plane
from tests.support.kube.certificates import Authority
from tests.support.processes import PILLION, free_port, pillion
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

# One answer that passes for an MCPServer, a pod, and the result of a logout.
ANSWER = {
    "kind": "Pod",
    "metadata": {"name": "notes", "namespace": "team", "uid": "uid"},
    "spec": {
        "authorization": {"tokenSecretRef": {"name": "tokens"}},
        "initContainers": [{"name": "pillion-proxy"}],
    },
    "status": {"initContainerStatuses": [{"name": "pillion-proxy", "state": {"running": {}}}]},
    "noop": True,
}


class Recorder(http.server.BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        body = json.dumps(ANSWER).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PATCH = do_POST = answer


@pytest.fixture(params=["without key usage", "intermediate"])
def authority(request):
    if request.param == "intermediate":
        return Authority("intermediate", parent=Authority("root"))
    return Authority(has_key_usage=False)


@pytest.fixture
def peer(authority, tmp_path):
    """An HTTPS server that records the paths it is asked for. `ca` and `kubeconfig` trust it."""
    pair = tmp_path / "tls.pem"
    pair.write_text("".join(authority.issue("CN=peer", ["127.0.0.1", "webhook.system.svc"])))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        # A client that is killed at the end of a test resets its connections.
        server.handle_error = lambda *_: None
        server.url, server.paths = f"https://127.0.0.1:{server.server_port}", []
        server.ca, server.kubeconfig = tmp_path / "ca.crt", tmp_path / "kubeconfig"
        server.ca.write_text(authority.certificate)
        server.kubeconfig.write_text(json.dumps(kubeconfig(server.url, server.ca)))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def kubeconfig(url, ca):
    context = {"cluster": "test", "user": "test", "namespace": "team"}
    return {
        "current-context": "test",
        "contexts": [{"name": "test", "context": context}],
        "clusters": [
            {"name": "test", "cluster": {"server": url, "certificate-authority": str(ca)}}
        ],
        "users": [{"name": "test", "user": {"token": "token"}}],
    }


def test_the_controller_reaches_the_api_server(peer, spawn):
    flags = ("--no-leader-election", "--port", free_port())
    spawn(*PILLION, "controller", *flags, env={"KUBECONFIG": str(peer.kubeconfig)})
    wait_until(lambda: peer.paths, "a request from the controller")


@pytest.mark.long
def test_the_cli_reaches_the_api_server_and_the_login_api(peer, tmp_path):
    def log_out(ca):
        env = {"KUBECONFIG": str(peer.kubeconfig), "SSL_CERT_FILE": str(ca)}
        return pillion("auth", "logout", "notes", "--api-url", peer.url, env=env)

    done = log_out(peer.ca)
    assert "was not logged in" in done.stdout, done.stderr
    other = tmp_path / "other.crt"
    other.write_text(Authority("other").certificate)
    assert "cannot reach the login API" in log_out(other).stderr
    assert "cannot use SSL_CERT_FILE" in log_out(tmp_path / "absent").stderr


def test_a_port_forward_reaches_the_api_server(peer):
    done = pillion("tools", "--pod", "notes", env={"KUBECONFIG": str(peer.kubeconfig)})
    assert any("/portforward" in path for path in peer.paths), done.stderr


def test_the_cli_reaches_a_proxy_behind_https(peer):
    done = pillion("tools", "--url", peer.url, env={"SSL_CERT_FILE": str(peer.ca)})
    assert peer.paths, done.stderr


def test_the_check_of_the_webhooks_certificate_accepts_it(peer, authority, monkeypatch):
    monkeypatch.setattr(
        control_plane.forward, "to_pod", lambda *_: contextlib.nullcontext(peer.url)
    )
    webhook = {"clientConfig": {"caBundle": base64.b64encode(authority.certificate.encode())}}
    installed = SimpleNamespace(namespace="system", service="webhook", webhook=webhook)
    installed.ready_pods = lambda _: [("webhook", 8443)]
    cluster = SimpleNamespace(kube=SimpleNamespace(now=datetime.now(UTC)))
    (note,) = control_plane.certificate(cluster, installed)
    assert "trusted, and valid until" in str(note)


@pytest.mark.parametrize("is_trusted", [True, False])
@pytest.mark.long
def test_spans_reach_a_collector_only_if_its_authority_is_trusted(peer, is_trusted):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": peer.url,
        "OTEL_EXPORTER_OTLP_TIMEOUT": "5",
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        # The exporter's HTTP library prefers these, which a developer's machine may set.
        "CURL_CA_BUNDLE": "",
        "REQUESTS_CA_BUNDLE": "",
    }
    if is_trusted:
        env["OTEL_EXPORTER_OTLP_CERTIFICATE"] = str(peer.ca)
    down = {"name": "down", "url": f"http://127.0.0.1:{free_port()}/mcp"}
    with Proxy([down], env=env) as proxy:
        pillion("call", "down__echo", "--url", proxy.url)
        wait_until(lambda: peer.paths or "CERTIFICATE_VERIFY_FAILED" in proxy.output, "an export")
    assert peer.paths == (["/v1/traces"] if is_trusted else [])
