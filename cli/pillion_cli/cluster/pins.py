"""Reviewing a pinned server's changes.

A server can change between `pillion diff` and `pillion approve`. So `diff` leaves a receipt of what
it showed in the user's state folder, and `approve` accepts the receipt, not the current version.
"""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from pillion_cli.cluster import definition_diff
from pillion_cli.cluster.access import Cluster
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.client.api import KubeError
from pillion_kube.pins import record as records
from pillion_kube.pins.record import Definition, Record
from pillion_kube.resources import kinds

_ATTEMPTS = 5
_COLOURS = {"-": "red", "+": "green"}


class Change(msgspec.Struct, frozen=True, rename="camel"):
    """A tool's approved version, and the one that waits."""

    tool: str
    approved_digest: str | None
    digest: str | None
    approved: Definition | None
    definition: Definition | None


class _Receipt(msgspec.Struct):
    """The changes that `pillion diff` last showed, as stored."""

    version: int
    changes: list[Change]


class Review:
    """One MCPServer's pins as last read, and the user's receipt for them."""

    record: Record
    _version: str

    def __init__(self, cluster: Cluster, server: str) -> None:
        self._cluster, self._server = cluster, server
        self.label = f"MCPServer {cluster.namespace}/{server}"
        spec = cluster.get(kinds.MCP_SERVER, server, cluster.namespace)["spec"]
        if not spec.get("pillion", {}).get("tools", {}).get("pin"):
            raise PillionError(f"{self.label} is not pinned: set spec.pillion.tools.pin to true")
        self._read()

    def changes(self, tool: str | None = None) -> list[Change]:
        record = self.record
        if tool is not None and tool not in record.pending and tool not in record.approved:
            waiting = visible(", ".join(record.pending) or "none", limit=500)
            raise PillionError(f"{self.label} has no tool {tool!r} (waiting: {waiting})")
        return [change for change in changes_in(record) if tool in (None, change.tool)]

    def is_offered(self, change: Change) -> bool:
        """Whether the server offered this version when the record was last read."""
        record = self.record
        return change.digest == record.pending.get(change.tool, record.approved.get(change.tool))

    def approve(self, changes: Sequence[Change]) -> None:
        for attempts_left in reversed(range(_ATTEMPTS)):
            record = self.record
            for change in changes:
                record = accepted(record, change)
            patch = {"metadata": {"resourceVersion": self._version}, **records.content(record)}
            try:
                self._cluster.patch(kinds.CONFIG_MAP, self._name, self._cluster.namespace, patch)
            except KubeError as error:
                if error.status != 409 or not attempts_left:
                    raise
                self._read()
            else:
                return

    def remember(self, shown: Sequence[Change]) -> None:
        try:
            self._receipt.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._receipt.write_bytes(msgspec.json.encode(_Receipt(1, list(shown))))
        except OSError as error:
            click.echo(f"Warning: cannot note what was shown, so use --digest: {error}", err=True)

    def recall(self) -> list[Change]:
        try:
            receipt = msgspec.json.decode(self._receipt.read_bytes(), type=_Receipt)
        except (OSError, ValueError):
            return []
        return receipt.changes if receipt.version == 1 else []

    def _read(self) -> None:
        self._name = records.record_name(self._server)
        stored = self._cluster.find(kinds.CONFIG_MAP, self._name, self._cluster.namespace)
        if stored is None:
            raise PillionError(
                f"{self.label} has no record of pins, as its tools have not been discovered yet "
                "or since the record was deleted; see `pillion check`"
            )
        self.record = records.load(stored)
        self._version = stored["metadata"]["resourceVersion"]
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        # By UID, so that a receipt never applies to another cluster's server of the same name.
        identity = hashlib.sha256(stored["metadata"]["uid"].encode()).hexdigest()[:32]
        self._receipt = state / "pillion/shown" / f"{identity}.json"


def changes_in(record: Record) -> list[Change]:
    return [
        Change(
            name,
            record.approved.get(name),
            digest,
            records.definition_of(record, record.approved.get(name)),
            records.definition_of(record, digest),
        )
        for name, digest in sorted(record.pending.items())
    ]


def accepted(record: Record, change: Change) -> Record:
    """The record with the version that was shown approved, unless another was approved since."""
    if change.definition is None:
        raise PillionError(refusal(change))
    if record.approved.get(change.tool) not in (change.approved_digest, change.digest):
        raise PillionError(
            f"another version of {change.tool!r} was approved after yours was shown; "
            "run `pillion diff` again"
        )
    return records.approve(record, change.definition)


def show(change: Change) -> None:
    kind = "changed" if change.approved_digest else "new"
    click.secho(f"{visible(change.tool)}: {kind}, and withheld until approved", bold=True)
    if change.definition is None:
        click.echo(f"It cannot be shown or approved: {_why_not_shown(change)}.\n")
        return
    if change.approved_digest:
        lost = "" if change.approved else " (its text is not stored)"
        click.echo(f"- approved  {visible(change.approved_digest)}{lost}")
    click.echo(f"+ offered   {change.digest}\n")
    for line in definition_diff.lines(change.approved, change.definition):
        click.secho(line, fg=_COLOURS.get(line[0]))
    click.echo()


def refusal(change: Change) -> str:
    return f"{change.tool!r} cannot be approved: {_why_not_shown(change)}"


def _why_not_shown(change: Change) -> str:
    if change.digest is None:
        return records.NO_DIGEST
    return "its definition is not stored, as the server's tools are too large for a ConfigMap"
