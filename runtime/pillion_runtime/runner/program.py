"""From a server's launch settings to the program that the bridge starts for each session."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pillion_core.runner import Launch
from pillion_runtime.bridge.settings import Program
from pillion_runtime.runner import entrypoint, packages

# Pillion's own variables, and the API server's address, which the kubelet gives every container.
_WITHHELD = ("PILLION_", "KUBERNETES_")


def prepare(launch: Launch, environment: Mapping[str, str]) -> Program:
    """The container is the server's own, so the server gets its image's variables too."""
    base = {name: value for name, value in environment.items() if not name.startswith(_WITHHELD)}
    command = packages.split_command(launch)[1]
    words = (*command, *launch.args)
    program = Program(words, launch.env, base, frozenset(launch.secret_names))
    if not (launch.npm or launch.pypi):
        return program if command else replace(program, command=entrypoint.find())

    home = Path(base["HOME"])
    installed = packages.install(launch, program, home / ".package")
    path = f"{installed.programs}{os.pathsep}{(base | launch.env)['PATH']}"
    return replace(
        program,
        command=words if command else (installed.default_program(), *words),
        own={name: value for name, value in launch.env.items() if name != "PATH"},
        base=base | {"PATH": path},
        cwd=home,
    )
