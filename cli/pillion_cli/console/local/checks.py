"""The findings of `pillion check -f`, for the files as they are by now."""

from collections.abc import Sequence
from datetime import UTC, datetime

from pillion_cli.checks import offline
from pillion_cli.checks.files.given import Given
from pillion_cli.console import shared_views, views
from pillion_cli.files.manifests import Manifest
from pillion_cli.local import stdio_servers

_EDITED = views.Notice(
    kind="stale",
    message="The files have changed. Only the findings are about the new ones.",
    fix="Start the console again.",
)


class Checks:
    """Owns the latest findings, and knows whether the files still are those that were started."""

    def __init__(
        self, namespace: str, started: list[Manifest], given: Given, files: Sequence[str] = ()
    ) -> None:
        self._namespace, self._started, self._given = namespace, started, given
        # Standard input cannot be read twice.
        self._files = () if "-" in files else files
        self.notices: tuple[views.Notice, ...] = ()
        self.findings = self._of(started)

    def run(self) -> None:
        objects = stdio_servers.read(self._files, None)[0] if self._files else self._started
        self.notices = () if objects == self._started else (_EDITED,)
        self.findings = self._of(objects)

    def _of(self, objects: list[Manifest]) -> views.Findings:
        found = offline.of_files(objects, self._namespace, self._given)
        return views.Findings(
            checked_at=datetime.now(UTC).isoformat(),
            findings=tuple(map(shared_views.finding, found)),
        )
