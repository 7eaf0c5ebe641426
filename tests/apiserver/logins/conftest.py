"""The real parts, with exactly the chart's rights. One oidc-provider is issuer and provider."""

import contextlib

import pytest

from tests.apiserver.broker.parts import AUTHORITY
from tests.apiserver.controller import Controller
from tests.apiserver.logins.parts import Ingress, Site, user_broker
from tests.grants import providers
from tests.oidc.browser import Browser
from tests.oidc.server import Protected
from tests.support.kube.helm import RELEASE, SYSTEM


@pytest.fixture(scope="package")
def ingress(tmp_path_factory):
    with Ingress(tmp_path_factory.mktemp("ingress")) as running:
        yield running


@pytest.fixture(scope="package")
def oidc(ingress):
    exchanging = providers.granting("at-company", "company-secret")
    with providers.real(exchanging, login_url=ingress.url) as running:
        yield running


@pytest.fixture(scope="package")
def notes(oidc):
    with Protected(oidc).running() as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    with Browser() as running:
        yield running


@pytest.fixture(scope="package")
def api(cluster):
    with cluster.client() as client:
        yield client


@pytest.fixture(scope="package")
def brokers(cluster, controller_kubeconfig, ingress, oidc, tmp_path_factory):
    folder, kubeconfig = (
        tmp_path_factory.mktemp("brokers"),
        cluster.kubeconfig_for(SYSTEM, f"{RELEASE}-broker"),
    )
    (folder / "ca.crt").write_text(AUTHORITY.certificate)
    flags = f"--broker-ca={folder / 'ca.crt'}", "--broker-verifies-users"
    processes = [
        *(
            user_broker(kubeconfig, folder, [oidc.trust], ingress.url, port)
            for port in ingress.login_ports
        ),
        Controller(controller_kubeconfig, *flags),
    ]
    with contextlib.ExitStack() as stack:
        # They start side by side, and all must stop even if the first does not come up.
        for process in processes:
            stack.callback(process.stop)
        for process in processes:
            stack.enter_context(process)
        yield processes[:2]
        logs = "".join(process.output for process in processes)
        assert "internal error" not in logs
        assert not [token for token in oidc.issued() if token in logs]


@pytest.fixture
def new_site(new_namespace, api, browser, brokers, oidc):
    return lambda address, **oauth: Site(
        new_namespace(), api, brokers, oidc, browser, address, **oauth
    )


@pytest.fixture
def site(new_site, notes):
    return new_site(notes.url)
