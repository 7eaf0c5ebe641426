"""Runs `pillion auth login` for the page, which opens the URL and follows the outcome."""

import threading

from pillion_cli.auth import login
from pillion_cli.auth.login_api import LoginApi
from pillion_cli.cluster.access import Cluster
from pillion_cli.console import views
from pillion_cli.console.shared_views import sentence
from pillion_cli.console.source import NotFound
from pillion_cli.console.workers import Busy
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import Key

MAX_PENDING = 8
LOGIN_SECONDS = 300


class _Attempt:
    """One login, on a thread of its own."""

    def __init__(self, api: LoginApi) -> None:
        self.view, self.has_begun = views.Login(state="pending"), threading.Event()
        threading.Thread(target=self._run, args=[api], daemon=True).start()

    def _run(self, api: LoginApi) -> None:
        outcome = views.Login(state="failed", message="the login ended unexpectedly")
        try:
            # A person who presses the button of an authorized server means to log in again.
            login.run(api, True, (), None, LOGIN_SECONDS, self._offer)
            outcome = views.Login(state="authorized", message=f"{api.label} is authorized.")
        except PillionError as error:
            outcome = views.Login(state="failed", message=sentence(str(error)))
        finally:
            self.view = outcome
            self.has_begun.set()

    def _offer(self, url: str) -> None:
        self.view = views.Login(state="pending", url=url)
        self.has_begun.set()


class Logins:
    """Each server's latest login."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._lock = cluster, threading.Lock()
        self._attempts: dict[Key, _Attempt] = {}

    def start(self, key: Key) -> views.Login:
        """A login that is still pending is offered again, since it holds the callback's port."""
        api = LoginApi(self._cluster.within(key[0]), key[1], None)
        with self._lock:
            pending = [k for k, each in self._attempts.items() if each.view.state == "pending"]
            if key not in pending:
                if len(pending) >= MAX_PENDING:
                    raise Busy(f"{MAX_PENDING} logins are pending already; finish one first")
                self._attempts[key] = _Attempt(api)
            attempt = self._attempts[key]
        attempt.has_begun.wait()
        return attempt.view

    def latest(self, key: Key) -> views.Login:
        if key not in self._attempts:
            raise NotFound(f"no login to {'/'.join(key)} was started here")
        return self._attempts[key].view
