"""What keeps an entry from working in a cluster as it does on its owner's machine."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from pillion_cli.files.clients import docker, launchers
from pillion_cli.files.clients.entry import EntryError, Process, Remote
from pillion_cli.files.clients.fields import quoted
from pillion_cli.files.clients.launchers import Package
from pillion_cli.files.clients.objects import looks_private
from pillion_cli.files.clients.variables import Filler, Surroundings, is_general
from pillion_kube.resources.parts import run

_PATTERNS = {"npm": run.NPM_PATTERN, "pypi": run.PYPI_PATTERN, "image": run.IMAGE_PATTERN}
_PATH = re.compile(r"(^|^-[-\w]+=|^file://|^sqlite:///)(/[^/\s]|(~|\.\.?)([/\\]|$)|[A-Za-z]:[/\\])")
_LOCAL_FILE = re.compile(r"[^:\s]+\.(py|[cm]?js|ts|json|ya?ml|toml|db|sqlite3?|env|pem|tgz|whl)")
_THIS_MACHINE = re.compile(
    r"(^|[/@=])(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|host\.docker\.internal)([:/]|$)", re.I
)
_BUILD = "build an image that has it, and write docker run IMAGE in the entry"
_MOUNT = (
    "a pod has none of this machine's files; give the server a volume in spec.pillion.run.volumes, "
    "or the agent's own with placement: pod"
)
_ADDRESS = "is on this machine, which a pod cannot reach; use an address that works in the cluster"


def package(process: Process, filler: Filler) -> Package:
    """What a pod would run in place of the process. Doubts go to the filler's warnings."""
    found = launchers.package(process) or docker.package(process, filler)
    if found is None:
        program = quoted(launchers.program(process.words[0]).partition(" ")[0])
        raise EntryError(
            f"{program} runs only on this machine; name its package with npx or uvx, or {_BUILD}"
        )
    is_file = found.kind != "image" and found.name.endswith((".tgz", ".whl", ".tar.gz", ".py"))
    if is_file or not re.fullmatch(_PATTERNS[found.kind], found.name):
        if found.kind == "image":
            raise EntryError("docker run's image is not a valid name; correct it")
        raise EntryError(f"it runs a folder, a file or a URL, not a published package; {_BUILD}")
    filler.warnings += [*found.warnings, *_doubts(found, filler)]
    if process.cwd:
        filler.warnings.append(f"cwd is left out: {_MOUNT}")
    if found.kind == "image":
        return found
    # This machine's PATH or HOME would keep the pod's own npx and uvx from working.
    dropped = [name for name in found.env if is_general(name) and _PATH.search(found.env[name])]
    filler.warnings += [f"{name} is left out, since a pod has its own" for name in dropped]
    env = {name: value for name, value in found.env.items() if name not in dropped}
    return replace(found, env=env)


def check_remote(remote: Remote, filler: Filler) -> None:
    if _THIS_MACHINE.search(remote.url.partition("?")[0]):
        filler.warnings.append(f"its URL {_ADDRESS}")


def _doubts(found: Package, filler: Filler) -> Iterator[str]:
    values = {f"the variable {quoted(k)}": v for k, v in found.env.items() if not is_general(k)}
    for number, (previous, word) in enumerate(pairwise(("", *found.args)), 1):
        hidden = looks_private(word, previous, filler.private)
        values[f"argument {number}" if hidden else f"the argument {quoted(word)}"] = word
    for place, value in values.items():
        # An image brings its own files, so a path that it is given is likely one of those.
        if found.kind != "image" and _is_path(value, filler.surroundings):
            yield f"{place} is a path, and {_MOUNT}"
        elif _THIS_MACHINE.search(value):
            yield f"the address in {place} {_ADDRESS}"


def _is_path(value: str, surroundings: Surroundings) -> bool:
    looks_so = _PATH.search(value) or _LOCAL_FILE.fullmatch(value)
    return bool(looks_so or (value and os.path.exists(surroundings.locate(value))))
