"""Sees through `docker run` to an image, its variables and its limits."""

import contextlib
import re
from dataclasses import replace
from itertools import pairwise

from pillion_cli.files.clients import launchers
from pillion_cli.files.clients.entry import EntryError, Process
from pillion_cli.files.clients.variables import Filler

ENGINES = ("docker", "podman")

_SWITCHES = "-i -t -it -ti -q --interactive --tty --rm --init --quiet --read-only"
_VARIABLES = ("-e", "--env")
# A server's pod needs none of these: it already has no capabilities and gains no privileges.
_NEEDLESS = "--name --pull --platform -l --label --cap-drop --security-opt --log-driver --tmpfs"
_MOUNT = "a pod has none of this machine's folders; give it one in spec.pillion.run.volumes"
_NETWORK = "a pod has the cluster's network; give the server addresses that work there"
_PORT = "only the server's stdio is served"
_USER = "the server's pod chooses its user"
_FOLDER = "the server starts in the image's own folder"
_LEFT_OUT = {
    **dict.fromkeys(("-v", "--volume", "--mount"), _MOUNT),
    **dict.fromkeys(("--network", "--net", "--add-host", "--dns"), _NETWORK),
    **dict.fromkeys(("-p", "--publish"), _PORT),
    **dict.fromkeys(("-u", "--user"), _USER),
    **dict.fromkeys(("-w", "--workdir"), _FOLDER),
}
_VALUED = {*_VARIABLES, *_NEEDLESS.split(), *_LEFT_OUT}
_VALUED |= {"--env-file", "--entrypoint", "-m", "--memory", "--cpus"}
_BYTES = {"": "", "k": "Ki", "m": "Mi", "g": "Gi"}


def with_passed_variables(process: Process, filler: Filler) -> Process:
    """Adds to the process each of the caller's variables that a bare `-e NAME` asks for."""
    words = _arguments(process) or ()
    # If an option is unknown, the image cannot be told from a value, so every word is searched.
    given = list(pairwise(words))
    with contextlib.suppress(EntryError):
        given = launchers.options("docker", words, _SWITCHES.split(), _VALUED)[0]
    env = dict(process.env)
    for option, name in given:
        if option in _VARIABLES and name.isidentifier() and name not in env:
            env |= filler.passed_on(name)
    return replace(process, env=env)


def package(process: Process, filler: Filler) -> launchers.Package | None:
    """The image that the process runs, if it runs one."""
    if (words := _arguments(process)) is None:
        return None
    given, rest = launchers.options("docker", words, _SWITCHES.split(), _VALUED)
    if not rest:
        raise EntryError("docker run is given no image; name one in args")
    if {("--network", "none"), ("--net", "none")} & set(given):
        raise EntryError(
            "--network none cannot be carried over; remove it, and give the server's pod a "
            "NetworkPolicy that denies egress"
        )
    # Only what these options name gets into the container, whatever else the entry's env holds.
    env: dict[str, str] = {}
    for path in (value for option, value in given if option == "--env-file"):
        env |= filler.read_variables(path)
    for name, equals, value in (text.partition("=") for key, text in given if key in _VARIABLES):
        if equals or name in process.env:
            env[name] = value if equals else process.env[name]
    last = dict(given)
    return launchers.Package(
        "image",
        rest[0],
        tuple(rest[1:]),
        env,
        command=(last["--entrypoint"],) if last.get("--entrypoint") else (),
        limits=_limits(last),
        warnings=tuple(
            f"docker's {option} is left out: {_LEFT_OUT[option]}"
            for option in last
            if option in _LEFT_OUT
        ),
    )


def _arguments(process: Process) -> tuple[str, ...] | None:
    if launchers.program(process.words[0]) in ENGINES:
        for start in (("run",), ("container", "run")):
            if process.words[1 : len(start) + 1] == start:
                return process.words[len(start) + 1 :]
    return None


def _limits(given: dict[str, str]) -> dict[str, str]:
    limits = {"cpu": given["--cpus"]} if "--cpus" in given else {}
    if memory := given.get("--memory") or given.get("-m"):
        if not (found := re.fullmatch(r"([0-9.]+)([kmg]?)i?b?", memory.lower())):
            raise EntryError("docker's --memory must be a size, such as 512m")
        limits["memory"] = found[1] + _BYTES[found[2]]
    return limits
