"""OAuth with the real controller, the real CLI and a real API server."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import Response

from pillion_core.conventions import CONFIG_REVISION_ANNOTATION, INJECTED_LABEL
from tests.apiserver.controller import Controller, rendered, wait_for_config
from tests.controller.oauth.browser import Login, state
from tests.controller.oauth.remote import Remote
from tests.controller.oauth.world import TOKENS
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import agent_pod, mcp_server, secret
from tests.support.processes import is_listening, pillion
from tests.support.waiting import eventually, wait_until


@pytest.fixture
def remote():
    with Remote().running() as running:
        yield running


@pytest.fixture
def controller(controller_kubeconfig, namespace):
    return lambda: Controller(controller_kubeconfig, f"--namespace={namespace.namespace}")


@pytest.fixture
def notes(namespace, remote):
    # With polling off, only the token's own clock and the Secret's changes drive anything.
    namespace.apply(mcp_server("notes", url=remote.url, authorization=TOKENS, pollInterval="0s"))


def wait_for_state(namespace, wanted):
    return namespace.wait_for("mcpserver", "notes", lambda server: state(server) == wanted)


def log_in(namespace):
    with Login(namespace.namespace) as login:
        login.finish()
        return login.output


def reasons(namespace):
    return {event["reason"] for event in namespace.items("events")}


def test_login_refresh_revocation_and_logout(namespace, remote, notes, controller):
    remote.authority.lifetime = 3
    with controller() as running:
        wait_for_state(namespace, "Required")
        assert "Required" in namespace("get", "mcpservers")
        said = log_in(namespace)
        wait_until(lambda: len(remote.refreshes) >= 2, "two refreshes")
        wait_for_config(
            namespace, lambda c: remote.authority.active(c["servers"]["notes"]["bearer"])
        )
        assert "refresh-" not in json.dumps(rendered(namespace))

        remote.authority.revoke(remote.authority.tokens[0].login)
        server = wait_for_state(namespace, "Required")
        assert "invalid_grant" in condition(server, "Available")["message"]
        wait_until(lambda: {"TokenAcquired", "TokenRejected"} <= reasons(namespace), "the Events")
        assert set(remote.refreshes.values()) == {1}

        remote.authority.lifetime = 3600
        said += log_in(namespace)
        done = pillion("auth", "logout", "notes", "-n", namespace.namespace)
        assert "is logged out: cleared access_token, refresh_token" in done.stdout, done.stderr
        assert remote.authority.tokens[-1].revoked
        wait_for_config(namespace, lambda config: "bearer" not in config["servers"]["notes"])
        shown = said + running.output + namespace("get", "mcpservers,events", "-oyaml")
    assert "mcp-auth-authorized-by" not in shown
    for token in remote.authority.tokens:
        assert token.access not in shown
        assert token.refresh not in shown


@pytest.mark.long
def test_a_gateway_outage_shows_in_the_status_and_the_login_outlives_it(
    namespace, remote, notes, controller
):
    remote.authority.lifetime = 3
    with controller():
        wait_for_state(namespace, "Required")
        log_in(namespace)
        remote.on_token = lambda form, answer: Response("<html>", 502)
        server = wait_for_state(namespace, "Required")
        assert "The login is kept" in condition(server, "Available")["message"]
        remote.authority.lifetime, remote.on_token = 3600, lambda form, answer: answer()
        wait_for_state(namespace, "Authorized")
    assert len(remote.grants("authorization_code")) == 1


@pytest.mark.long
def test_a_token_that_a_dead_controller_rendered_is_announced_to_pods(
    namespace, remote, notes, controller
):
    namespace.apply(secret("tokens", {"access_token": remote.authority.issue("app").access}))
    with controller():
        wait_for_config(namespace, lambda config: "bearer" in config["servers"]["notes"])
    # As a pod is left when the controller dies between the render and the nudge.
    namespace.apply(agent_pod(labels={INJECTED_LABEL: "true"}))
    revision = json.loads(namespace.secret("pillion-config")["config.json"])["revision"]

    def is_nudged(pod):
        return pod["metadata"]["annotations"].get(CONFIG_REVISION_ANNOTATION) == revision

    with controller():
        namespace.wait_for("pod", "agent", is_nudged)


@pytest.mark.long
def test_a_login_outlives_its_controller(namespace, notes, controller):
    with controller() as first, Login(namespace.namespace) as login, ThreadPoolExecutor() as pool:
        assert login.url
        first.stop()
        browser = pool.submit(login.finish)
        with controller():
            browser.result()


@pytest.mark.long
def test_two_controllers_that_both_write_redeem_each_token_once(
    namespace, remote, notes, controller
):
    remote.authority.lifetime = 2
    namespace.apply(mcp_server("twin", url=remote.url, authorization=TOKENS))
    with controller(), controller():
        log_in(namespace)
        wait_until(lambda: len(remote.refreshes) >= 8, "eight refreshes")
    assert set(remote.refreshes.values()) == {1}


@pytest.mark.long
def test_a_controller_that_is_stopped_stores_the_refresh_in_flight(
    namespace, remote, notes, controller
):
    release = threading.Event()

    async def hold(form, answer):
        await eventually(release.is_set)
        return answer()

    with controller() as running:
        log_in(namespace)
        remote.on_token = hold
        namespace.patch("secret", "tokens", {"stringData": {"expires_at": "2000-01-01T00:00:00Z"}})
        wait_until(lambda: remote.refreshes, "the refresh")
        running.popen.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(running.port), "the shutdown")
        release.set()
        assert running.popen.wait(30) == 0
    assert namespace.secret("tokens")["refresh_token"] == remote.authority.tokens[1].refresh


@pytest.mark.long
def test_the_cli_says_why_a_login_did_not_happen(cluster, namespace, remote, notes, controller):
    def failure(*arguments, env=None):
        done = pillion("auth", *arguments, "-n", namespace.namespace, env=env)
        assert done.returncode, done.stdout
        assert "Traceback" not in done.stderr
        return done.stderr

    namespace("create", "role", "reader", "--verb=get", "--resource=mcpservers")
    subject = f"--serviceaccount={namespace.namespace}:default"
    namespace("create", "rolebinding", "reader", "--role=reader", subject)
    reader = {"KUBECONFIG": str(cluster.kubeconfig_for(namespace.namespace, "default"))}
    with controller():
        assert "needs the right to patch" in failure("logout", "notes", env=reader)
        assert "not found" in failure("login", "other")
        assert "must be a duration" in failure("login", "notes", "--timeout=soon")
        assert "waiting for the browser" in failure("login", "notes", "--no-open", "--timeout=1")
        remote.consents = False
        with Login(namespace.namespace) as login:
            assert login.open().status_code == 400
            assert (login.popen.wait(30), "access_denied" in login.output) == (1, True)
        remote.consents = True
        log_in(namespace)
        assert "authorized already; --force" in failure("login", "notes", "--no-open")
