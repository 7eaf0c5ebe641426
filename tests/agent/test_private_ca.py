"""A private CA with no key-usage extension is trusted, whatever Python's defaults are."""

import contextlib
import ssl

import pytest
import redis
from cryptography import x509

from pillion_runtime.agent.errors import TaskError
from pillion_runtime.agent.queue.client import connect
from tests.agent.model import ScriptedModel
from tests.agent.redis_server import RedisServer
from tests.support.kube.certificates import Authority
from tests.support.processes import free_port


class PlainAuthority(Authority):
    def _sign(self, subject, key, *extensions):
        kept = [extension for extension in extensions if not isinstance(extension, x509.KeyUsage)]
        return super()._sign(subject, key, *kept)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The paths of the CA's certificate, and of a server's certificate and key."""
    create = ssl.create_default_context

    def create_as_python_313(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_as_python_313)
    authority = PlainAuthority()
    texts = authority.certificate, *authority.issue("CN=server", ["127.0.0.1"])
    paths = [tmp_path / name for name in ("ca.pem", "server.pem", "key.pem")]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
async def test_a_model_endpoint(provider, files, new_agent, monkeypatch):
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(*files[1:])
    with ScriptedModel(tls=serving) as model:
        with pytest.raises(TaskError, match="cannot reach the model's API"):
            await new_agent(**model.variables(provider)).ask()
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        assert await new_agent(**model.variables(provider)).ask("x") == "echo x"


async def test_redis(files, tmp_path):
    ca, certificate, key = files
    port = free_port()
    options = (
        *("--tls-port", port, "--tls-auth-clients", "no"),
        *("--tls-cert-file", certificate, "--tls-key-file", key),
    )
    url = f"rediss://127.0.0.1:{port}"
    with RedisServer(tmp_path, options=options):
        async with contextlib.aclosing(connect(url)) as client:
            with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
                await client.ping()
        async with contextlib.aclosing(connect(f"{url}?ssl_ca_certs={ca}")) as client:
            assert await client.ping()
