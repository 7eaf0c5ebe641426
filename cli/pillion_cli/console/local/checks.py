"""The findings of `pillion check -f`, for the files as they are by now."""

from collections.abc import Callable
from datetime import UTC, datetime

from pillion_cli.checks import offline
from pillion_cli.console import shared_views, views
from pillion_cli.files.manifests import Manifest

_EDITED = views.Notice(
    kind="stale",
    message="The files have changed. The findings are for the new ones, and the rest is not.",
    fix="Start the console again.",
)


class Checks:
    """Owns the latest findings, and knows whether the files still are those that were started."""

    def __init__(
        self, namespace: str, started: list[Manifest], reread: Callable[[], list[Manifest]]
    ) -> None:
        self._namespace, self._started, self._reread = namespace, started, reread
        self.findings = views.Findings()
        self.notices: tuple[views.Notice, ...] = ()

    def run(self) -> None:
        objects = self._reread() if self.findings.checked_at else self._started
        found = offline.of_files(objects, self._namespace)
        self.notices = () if objects == self._started else (_EDITED,)
        self.findings = views.Findings(
            checked_at=datetime.now(UTC).isoformat(),
            findings=tuple(map(shared_views.finding, found)),
        )
