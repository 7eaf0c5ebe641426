"""Why a Query cannot start. A plain `Unresolved` is a reference that may be a moment late."""

from pillion_kube.resources.lookup import Unresolved


class CannotRun(Unresolved):
    """Waiting would not help, so the Query fails at once."""


class Provisioning(Unresolved):
    """A server may still be starting, so the Query waits for as long as its timeout allows."""
