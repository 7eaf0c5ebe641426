"""The links that a user's token needs. A server's status says if the broker has no issuers."""

from collections.abc import Iterable, Iterator

from pillion_cli.checks.findings import Note, failure, some
from pillion_cli.cluster import approvals
from pillion_cli.cluster.diagnosis import broker
from pillion_cli.cluster.diagnosis.namespace import Namespace
from pillion_kube.resources.kinds import USER_LOGIN, Json


def servers(space: Namespace, among: Iterable[Json]) -> Iterator[Note]:
    """Says nothing if none of the namespace's servers takes users' tokens."""
    entries = space.rendered.servers if space.rendered else ()
    modes = {entry.name: entry.identity.mode for entry in entries if entry.identity}
    if not {"perUser", "exchange"}.intersection(modes.values()):
        return
    own = [name for name, mode in modes.items() if mode == "perUser"]
    if own and not approvals.serves(space.cluster, USER_LOGIN):
        yield failure(
            f"users must log in to {some(own)}, and the broker has no login pages",
            "set the chart's broker.loginURL; see docs/users.md",
        )
    yield from broker.reach(space, among, "their calls for users")
