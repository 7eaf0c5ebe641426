"""The real broker on a real API server, with the chart's rights, and whoever decides approvals."""

import contextlib
import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.cluster.fleet import control_plane
from benchmarks.soak.issuer import AUDIENCE
from pillion_controller.render import broker_servers
from pillion_core.config import ServerConfig
from pillion_kube.resources.lookup import BROKER_SECRET
from tests.apiserver.broker.parts import AUTHORITY, Broker, Team
from tests.apiserver.conftest import BROKER
from tests.support.kube.helm import RELEASE, SYSTEM


class Cluster:
    """A namespace with one pod, whose sidecar the proxy is."""

    def __init__(self, team: Team, broker: Broker, token: Path) -> None:
        self._team, self.broker, self.ca = team, broker, AUTHORITY.certificate
        self.flags = f"--broker-url={broker.url}", f"--broker-token={token}"

    def request_for(self, n: int) -> str | None:
        """The name of that call's ToolApproval, once it is on record."""
        for record in self._team.all_records():
            if json.loads(record["spec"]["request"]["arguments"])["n"] == n:
                return str(record["metadata"]["name"])
        return None

    def decide(self, name: str, verdict: str) -> None:
        self._team.decide(name, verdict, user="reviewer")


@contextlib.contextmanager
def running(
    folder: Path, issuer: str, names: list[str], per_user: Mapping[str, str]
) -> Iterator[Cluster]:
    """`names` are those of all servers. `per_user` has the URLs of those that act for users."""
    with contextlib.ExitStack() as stack:
        plane = stack.enter_context(control_plane({"broker": BROKER}))
        issuers = json.dumps([{"issuer": issuer, "audiences": [AUDIENCE]}])
        flags = f"--user-issuers={issuers}", "--allow-loopback", "--retention=2m"
        broker = Broker(plane.kubeconfig_for(SYSTEM, f"{RELEASE}-broker", "3h"), folder, *flags)
        stack.callback(broker.stop)
        team = Team(plane.kubectl.new_namespace(), stack.enter_context(plane.client()), broker)
        _publish(team, issuer, names, per_user)
        team.pod("agent")
        bound = "--bound-object-kind=Pod", "--bound-object-name=agent", "--duration=3h"
        token = team.kubectl("create", "token", "default", "--audience=pillion-broker", *bound)
        stack.enter_context(broker)
        yield Cluster(team, broker, plane.write("token", token))
        # Each process prints its log as it ends, which is of use only after a failure.
        with contextlib.redirect_stdout(io.StringIO()):
            stack.close()


def _publish(team: Team, issuer: str, names: list[str], per_user: Mapping[str, str]) -> None:
    """Writes what the controller would tell the broker."""
    team.offer(servers=names, forUsers={name: (team.name, name) for name in per_user})
    oauth = {"mode": "exchange", "clientID": "pillion", "issuer": issuer}
    entries = {
        name: broker_servers.Entry(name, oauth, ServerConfig(name, url=url), {})
        for name, url in per_user.items()
    }
    secret = {"metadata": {"name": BROKER_SECRET}, "data": broker_servers.dumps(entries)}
    team.create(f"{team.core}/secrets", secret)
