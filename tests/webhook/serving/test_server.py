"""`pillion webhook` as a process, over TLS."""

import base64
import contextlib
import http.client
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import jsonpatch
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pillion_runtime import await_proxy
from tests.support.kube.certificates import Authority
from tests.support.processes import PILLION, Process, free_port, pillion
from tests.support.waiting import wait_until
from tests.webhook.build import SETTINGS, inject, pod, review

AUTHORITY = Authority()
TRUST = ssl.create_default_context(cadata=AUTHORITY.certificate)


def new_pair():
    return AUTHORITY.issue("CN=webhook", ["127.0.0.1", "localhost"])


class Webhook(Process):
    def __init__(self, folder, *flags):
        self.certificate, self.key = folder / "tls.crt", folder / "tls.key"
        self.install(new_pair())
        self.metrics_port, port = free_port(), free_port()
        files = [f"--tls-cert={self.certificate}", f"--tls-key={self.key}"]
        where = ["--host=127.0.0.1", f"--port={port}", f"--metrics-port={self.metrics_port}"]
        image = f"--image={SETTINGS.image}"
        super().__init__(*PILLION, "webhook", *files, *where, image, *flags, port=port)

    def install(self, pair):
        self.certificate.write_text(pair.certificate)
        self.key.write_text(pair.key)

    def connect(self, host="127.0.0.1"):
        return contextlib.closing(http.client.HTTPSConnection(host, self.port, context=TRUST))

    def request(self, body, path="/mutate", method="POST"):
        with self.connect() as connection:
            connection.request(method, path, body if isinstance(body, bytes) else json.dumps(body))
            response = connection.getresponse()
            return response.status, response.read().decode()

    def admit(self, raw, **request):
        status, text = self.request(review(raw, **request))
        assert status == 200, text
        return json.loads(text)["response"]

    def served(self, host="127.0.0.1"):
        with self.connect(host) as connection:
            connection.connect()
            return ssl.DER_cert_to_PEM_cert(connection.sock.getpeercert(binary_form=True))

    def metric(self, name, **labels):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.metrics_port)
        ) as plain:
            plain.request("GET", "/metrics")
            families = text_string_to_metric_families(plain.getresponse().read().decode())
        samples = (sample for family in families for sample in family.samples)
        return next(s.value for s in samples if s[:2] == (f"pillion_webhook_{name}", labels))


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    with Webhook(tmp_path_factory.mktemp("tls")) as process:
        yield process


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_pod_with_neither_name_nor_namespace_is_injected(webhook, dry_run):
    raw = pod() | {"metadata": {"generateName": "writer-"}}
    response = webhook.admit(raw, uid="abc", dryRun=dry_run)
    assert (response["uid"], response["allowed"], response["patchType"]) == (
        "abc",
        True,
        "JSONPatch",
    )
    assert jsonpatch.apply_patch(raw, json.loads(base64.b64decode(response["patch"]))) == inject(
        raw
    )
    assert '"pod":"writer-"' in webhook.output


def test_a_refusal_carries_its_reason_and_is_counted(webhook):
    before = webhook.metric("admissions_total", result="refused")
    response = webhook.admit(pod(ask={"server": "a"}))
    assert (response["allowed"], response["status"]["code"]) == (False, 403)
    assert "did you mean pillion.dev/servers?" in response["status"]["message"]
    assert webhook.metric("admissions_total", result="refused") == before + 1


def test_a_skipped_pod_is_admitted_with_a_warning(webhook):
    response = webhook.admit(pod(os={"name": "windows"}))
    assert response["allowed"] and "patch" not in response
    assert "Windows" in response["warnings"][0]


@pytest.mark.parametrize(
    "request_", [{"operation": "UPDATE"}, {"kind": {"group": "apps", "kind": "Deployment"}}]
)
def test_only_a_new_pod_is_patched(webhook, request_):
    assert webhook.admit(pod(), **request_) == {"uid": "7", "allowed": True}


DEEP = json.dumps(review(pod(x="@"))).replace('"@"', "[" * 100_000 + "]" * 100_000).encode()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not an admission.k8s.io/v1 AdmissionReview"),
        (b'{"kind": "\xff"}', 400, "AdmissionReview"),
        ([], 400, "Expected `object`"),
        (review(pod()) | {"apiVersion": "admission.k8s.io/v1beta1"}, 400, "apiVersion"),
        (review(pod(), uid=None), 400, "request.uid"),
        (review(None), 400, "`spec`"),
        (review(pod(volumes="none")), 400, "spec.volumes"),
        (DEEP, 400, "nested too deeply"),
        (b" " * ((8 << 20) + 1), 413, "larger than 8 MiB"),
        (review(pod(x=[[[{}]]] * 70_000)), 400, "250,000 JSON values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_review_gets_a_clear_4xx_and_the_next_is_served(webhook, body, status, cause):
    found, text = webhook.request(body)
    assert found == status
    assert cause in text
    assert webhook.admit(pod())["allowed"]


def test_large_reviews_at_once_are_all_answered(webhook):
    script = "[{," * (1 << 20)
    with ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(webhook.admit, [pod(x=script)] * 12))
    assert all("patch" in response for response in responses)


def test_health_and_metrics_are_on_the_tls_port(webhook):
    assert webhook.request(b"", "/healthz", "GET") == (200, "ok\n")
    assert "pillion_webhook_admissions_total" in webhook.request(b"", "/metrics", "GET")[1]
    assert webhook.metric("certificate_expiry_timestamp_seconds") > 1e9


def test_half_written_files_leave_the_last_good_pair_in_use(webhook):
    old, new = new_pair(), new_pair()
    webhook.install(old)
    assert webhook.served() == old.certificate
    failures = webhook.metric("certificate_reloads_total", result="failed")
    for step in (
        lambda: webhook.certificate.write_text(new.certificate[:200]),
        lambda: webhook.certificate.write_text(new.certificate),
        lambda: webhook.key.unlink(),
        lambda: webhook.key.write_text(new.key[:100]),
    ):
        step()
        assert webhook.served() == old.certificate
        assert webhook.admit(pod())["allowed"]
    assert webhook.metric("certificate_reloads_total", result="failed") >= failures + 4
    webhook.key.write_text(new.key)
    # Only a client that connects by name sends that name in its handshake.
    assert webhook.served() == webhook.served("localhost") == new.certificate


def test_pods_are_admitted_while_the_certificate_rotates(webhook):
    with ThreadPoolExecutor(2) as pool:
        admissions = [pool.submit(webhook.admit, pod()) for _ in range(40)]
        while not admissions[-1].done():
            webhook.install(new_pair())
    assert all(admission.result()["allowed"] for admission in admissions)


def test_after_sigterm_it_serves_on_and_asks_clients_to_reconnect(tmp_path):
    with Webhook(tmp_path, "--drain-seconds=600") as webhook, webhook.connect() as connection:

        def is_told_to_close():
            connection.request("POST", "/mutate", json.dumps(review(pod())))
            response = connection.getresponse()
            assert json.load(response)["response"]["allowed"]
            return response.will_close

        assert not is_told_to_close()
        webhook.popen.terminate()
        wait_until(is_told_to_close)
        assert webhook.admit(pod())["allowed"]
        webhook.popen.terminate()
        assert webhook.popen.wait(60) == 0


def test_a_key_that_is_not_the_certificates_stops_the_start(tmp_path):
    (tmp_path / "crt").write_text(new_pair().certificate)
    (tmp_path / "key").write_text(new_pair().key)
    done = pillion("webhook", "--host=127.0.0.1", "--tls-cert=crt", "--tls-key=key", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "not a PEM certificate and its unencrypted key" in done.stderr


@pytest.mark.parametrize(("status", "expected"), [(b"200 OK", True), (b"503 Waiting", False)])
def test_the_start_check_passes_only_on_200(status, expected):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        verdict = pool.submit(await_proxy.wait, *server.getsockname(), patience=0)
        with server.accept()[0] as connection:
            assert connection.recv(1000).startswith(b"GET /healthz ")
            connection.sendall(b"HTTP/1.1 " + status + b"\r\n\r\n")
        assert verdict.result() is expected
