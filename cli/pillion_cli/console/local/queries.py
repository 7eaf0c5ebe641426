"""The files' Queries. Opening a console runs none, since a run can write and can cost money."""

from collections.abc import Iterable
from datetime import UTC, datetime

from pillion_cli.console import views
from pillion_cli.console.source import NotFound
from pillion_cli.files.manifests import Manifest
from pillion_core import conventions
from pillion_core.text import visible
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import QUERY
from pillion_kube.resources.query import Query


class Queries:
    """Owns how each Query is shown, by name."""

    def __init__(self, namespace: str, objects: Iterable[Manifest]) -> None:
        self.details = {
            each.name: _described(each, namespace)
            for each in objects
            if (each.kind, each.group) == (QUERY.name, conventions.GROUP)
            and each.namespace in ("", namespace)
        }

    def summaries(self) -> tuple[views.Query, ...]:
        return tuple(detail.query for detail in self.details.values())

    def detail(self, name: str) -> views.QueryDetail:
        if name not in self.details:
            raise NotFound(f"the files hold no Query {visible(name)}")
        return self.details[name]


def _described(manifest: Manifest, namespace: str) -> views.QueryDetail:
    text, target = "", None
    try:
        spec = Query.parse(manifest.body).spec
        text = spec.input
        target = f"{spec.target.type}/{spec.target.name}" if spec.target else None
        phase = "pending"
        message = (
            "With no cluster, nothing runs it by itself. Run it with "
            f"`pillion query -f FILE query/{manifest.name}`"
        )
    except InvalidError as error:
        phase, message = "error", f"{manifest}: {error}"
    query = views.Query(
        namespace=namespace,
        name=manifest.name,
        phase=phase,
        target=target,
        input=visible(text.strip().partition("\n")[0], limit=200),
        message=message,
        created_at=datetime.now(UTC).isoformat(),
    )
    return views.QueryDetail(query=query, input=text)
