"""What the person who checks some files knows of the cluster that they are for."""

import contextlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from pillion_cli.checks import stand_ins
from pillion_cli.files.manifests import Manifest
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import CONFIG_MAP, SECRET, SERVICE, Kind
from pillion_webhook.inject import settings, workloads
from pillion_webhook.inject.settings import Settings

_BY_GLOB = (SECRET, CONFIG_MAP, SERVICE)
_KINDS = {
    spelling: kind
    for kind in (*_BY_GLOB, *stand_ins.KINDS)
    for spelling in (kind.name.lower(), kind.plural)
}


@dataclass(frozen=True)
class Given:
    """None means that it is not known."""

    has_broker: bool | None = None
    settings: Settings | None = None
    # The objects that each namespace has although the files lack them. Some names are globs.
    existing: tuple[tuple[Kind, str], ...] = ()
    # False if the files are for `pillion run`, which asks for approval itself and runs any command.
    for_cluster: bool = True

    def has(self, kind: Kind, name: str) -> bool:
        return any(kind is each and fnmatchcase(name, glob) for each, glob in self.existing)


def existing(text: str) -> tuple[Kind, str]:
    """Reads KIND/NAME."""
    written, _, name = (part.strip() for part in text.partition("/"))
    kind = _KINDS.get(written.lower())
    if kind is None or not name:
        choices = ", ".join(dict.fromkeys(each.name.lower() for each in _KINDS.values()))
        raise PillionError(f"write KIND/NAME, where KIND is one of {choices}")
    if kind not in _BY_GLOB and not stand_ins.is_name(name):
        raise PillionError(f"give one {kind.name}'s name, in lower case and with no glob")
    return kind, name


def chart_settings(manifests: Iterable[Manifest]) -> Settings | None:
    """The webhook's settings, if the files hold the output of Pillion's chart."""
    for item in manifests:
        is_ours = workloads.metadata(item.body, "labels").get("app.kubernetes.io/name") == "pillion"
        match item.body:
            case {"kind": CONFIG_MAP.name, "data": {"settings.json": str(text)}} if is_ours:
                with contextlib.suppress(ValueError, RecursionError, PillionError):
                    return settings.read(json.loads(text))
    return None
