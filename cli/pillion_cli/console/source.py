"""Where the console gets what it shows: a cluster, or a local proxy."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from pillion_cli.cluster.sidecar_client import Sidecar
from pillion_cli.console import views
from pillion_core.errors import PillionError


class NotFound(PillionError):
    """What the page names does not exist, or no longer does."""


class Invalid(PillionError):
    """What the page sent cannot be used."""


class Source(Protocol):
    """Every method may block, and is called from any thread. A PillionError is shown as it is."""

    def overview(self) -> views.Overview:
        """Called four times a second while a page is open, so it answers from memory.

        A section that is the same object as last time costs nothing.
        """

    def check(self) -> None:
        """Starts the checks again. The findings arrive in `overview`."""

    def server(self, namespace: str, name: str) -> views.ServerDetail: ...

    def sidecar(self, namespace: str, pod: str) -> AbstractContextManager[Sidecar]:
        """The pod's proxy, which the console asks for its tools, and to call one."""

    def known_tools(self, namespace: str) -> Mapping[str, Sequence[str]]:
        """The tools of each server of the namespace, so that a pod's missing ones can be named."""

    def calls(self, namespace: str | None, pod: str | None) -> views.Calls: ...

    def held_call(self, namespace: str, name: str) -> views.HeldCallDetail: ...

    def decide(self, namespace: str, name: str, decision: views.Decision) -> None: ...

    def changes(self, namespace: str, server: str) -> Sequence[views.Change]: ...

    def accept(self, namespace: str, server: str, shown: views.Acceptance) -> None:
        """Refuses unless both digests are still those of the waiting change."""

    def query(self, namespace: str, name: str) -> views.QueryDetail: ...

    def log_in(self, namespace: str, server: str) -> views.Login:
        """Starts a login, and returns once it has a URL."""

    def login(self, namespace: str, server: str) -> views.Login:
        """How the latest login stands."""
