import contextlib
import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support.kube.certificates import Authority
from tests.support.processes import Process

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would every process that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Every peer in these tests is on this machine.
for name in list(os.environ):
    if name.lower() in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def no_public_authorities():
    """No test needs them, and each new HTTP client would spend 0.1 s on loading them."""
    with tempfile.NamedTemporaryFile("w") as file, pytest.MonkeyPatch.context() as patch:
        print(Authority("unused").certificate, file=file, flush=True)
        patch.setenv("SSL_CERT_FILE", file.name)
        yield


@pytest.fixture
def spawn():
    """Starts a Process that ends with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(Process(*command, **options))
