"""Users' own logins to an MCPServer: listing them, and ending one."""

import time
from collections.abc import Sequence

from pillion_cli.cluster.access import Cluster
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.client.api import KubeError
from pillion_kube.resources.kinds import MCP_SERVER, USER_LOGIN, Json
from pillion_kube.resources.user_login import SERVER_LABEL, UserLogin

HEADINGS = ("USER", "SUBJECT", "ISSUER", "STATE", "LOGGED IN", "NOTE")
LOGOUT_SECONDS = 15


class UserLogins:
    """The records of one MCPServer."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster = cluster
        self.label = f"MCPServer {cluster.namespace}/{name}"
        self._server = cluster.get(MCP_SERVER, name, cluster.namespace)

    def all(self) -> list[UserLogin]:
        labels = f"{SERVER_LABEL}={self._server['metadata']['uid']}"
        try:
            bodies = self._cluster.items(USER_LOGIN, self._cluster.namespace, labels)
        except KubeError as error:
            if error.status != 404:
                raise
            raise PillionError(
                "users cannot log in on this cluster; set the chart's broker.loginURL"
            ) from None
        logins = [each for each in map(UserLogin.parse, bodies) if each.status.phase != "LoggedOut"]
        mode = self._server["spec"].get("pillion", {}).get("oauth", {}).get("mode", "shared")
        # Logins outlast a change of mode, and can still be ended then.
        if mode != "perUser" and not logins:
            raise PillionError(
                f"{self.label} has oauth.mode {mode}; only perUser has users' logins"
            )
        return sorted(logins, key=lambda login: (login.spec.user.display, login.metadata.name))

    def log_out(self, login: UserLogin) -> str:
        """Returns why the provider did not revoke the tokens, if it did not."""
        namespace, name = login.key
        self._cluster.patch(USER_LOGIN, name, namespace, {"spec": {"logout": True}})
        deadline = time.monotonic() + LOGOUT_SECONDS
        while body := self._cluster.find(USER_LOGIN, name, namespace):
            if not (now := UserLogin.parse(body)).spec.logout:
                return now.status.message
            if time.monotonic() > deadline:
                raise PillionError(
                    f"the logout is on record, but no broker has carried it out in "
                    f"{LOGOUT_SECONDS} s. One will as soon as it runs; try `pillion check`"
                )
            time.sleep(0.1)
        return "the login was deleted meanwhile; see the broker's log"


def find(logins: Sequence[UserLogin], user: str, issuer: str | None) -> UserLogin | None:
    """A subject comes before an email address or a name, which a user may be able to choose."""
    user = user.strip()
    if issuer:
        wanted = issuer.strip().rstrip("/")
        logins = [each for each in logins if each.spec.user.issuer.rstrip("/") == wanted]
    found = [each for each in logins if each.spec.user.subject == user] or [
        each for each in logins if each.spec.user.display.casefold() == user.casefold()
    ]
    if len(found) > 1:
        names = ", ".join(f"{e.spec.user.subject} of {e.spec.user.issuer}" for e in found)
        raise PillionError(
            f"--user fits {len(found)} logins ({visible(names, limit=600)}); "
            "give the subject, and --issuer"
        )
    return found[0] if found else None


def row(login: UserLogin) -> Sequence[object]:
    user, status = login.spec.user, login.status
    return (
        user.display,
        user.subject,
        user.issuer,
        _state(login),
        status.logged_in_at,
        status.message,
    )


def as_json(login: UserLogin) -> Json:
    status = login.status
    return login.spec.user.model_dump() | {
        "name": login.metadata.name,
        "state": _state(login),
        "message": status.message,
        "loggedInAt": status.logged_in_at,
    }


def _state(login: UserLogin) -> str:
    return "LoggingOut" if login.spec.logout else login.status.phase
