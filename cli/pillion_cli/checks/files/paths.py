"""Loads what `-f` names. A file that cannot be read is a finding like any other."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pillion_cli.checks import wording
from pillion_cli.checks.findings import Finding, some, unknown
from pillion_cli.files import manifests
from pillion_cli.files.manifests import Manifest, ManifestError
from pillion_core.errors import PillionError

_FIX = "correct it, or leave it out; for a chart, pipe `helm template` to `pillion check -f -`"


def load(paths: Iterable[str], recursive: bool) -> tuple[list[Manifest], list[Finding]]:
    loaded: list[Manifest] = []
    found: list[Finding] = []
    files: list[str] = []
    for path in dict.fromkeys(paths):
        try:
            below = list(_folders_with_files(path))
            places = [path, *below] if recursive else [path]
            # A folder that holds only folders is no fault if those are read.
            for place in places[bool(recursive and below and not _has_files(Path(path))) :]:
                files += manifests.files_at(place)
        except ManifestError as error:
            found.append(_unreadable(error))
            continue
        if below and not recursive:
            note = unknown(f"folders inside a folder are not read: {some(below)}", "pass -R")
            found.append(Finding("file", None, *note))
    for file in dict.fromkeys(files):
        try:
            loaded += manifests.load([file])
        except PillionError as error:
            found.append(_unreadable(error))
    return loaded, found


def _unreadable(error: PillionError) -> Finding:
    return Finding("file", None, *wording.note("failure", str(error), _FIX))


def _folders_with_files(path: str) -> Iterator[str]:
    """Hidden folders, such as .git and .github, and links to folders are left out."""
    if path in ("", "-"):
        return
    for count, (folder, inside, _) in enumerate(os.walk(path)):
        if count > manifests.MAX_FILES:
            raise ManifestError(f"{path}: it has more than {manifests.MAX_FILES:,} folders")
        inside[:] = sorted(name for name in inside if not name.startswith("."))
        if count and _has_files(Path(folder)):
            yield folder


def _has_files(folder: Path) -> bool:
    return any(map(manifests.is_read, folder.iterdir()))
