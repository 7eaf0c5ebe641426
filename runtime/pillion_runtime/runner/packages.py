"""Installs a server's package once, when its container starts.

With `npx` or `uvx` as the command, each session would ask the registry again, might get another
version, and would keep that tool in memory beside the server.
"""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from pillion_core import log
from pillion_core.errors import PillionError
from pillion_core.runner import Launch
from pillion_core.text import visible
from pillion_runtime.bridge.child.output import Output
from pillion_runtime.bridge.credentials import Credentials
from pillion_runtime.bridge.settings import Program

INSTALL_SECONDS = 600
_WITH = "--with="
_NPM_FLAGS = ("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")


class InstallFailed(PillionError):
    """The package is not to be had, or it does not say what to run."""


@dataclass(frozen=True)
class Installed:
    """A package on disk: the folder of its programs, and those that may be the server."""

    name: str
    programs: Path
    offered: tuple[str, ...]

    def default_program(self) -> str:
        """The package's only program, or else the one that is named after it."""
        namesake = _comparable(self.name.rpartition("/")[2])
        for name in self.offered:
            if len(self.offered) == 1 or _comparable(name) == namesake:
                return str(self.programs / name)
        raise InstallFailed(
            f"Cannot tell which program of {self.name} is the server (it has: "
            f"{visible(', '.join(self.offered), limit=300) or 'none'}); name one in command"
        )


def split_command(launch: Launch) -> tuple[list[str], tuple[str, ...]]:
    """The further requirements that uvx's `--with=` names at a command's start, and the rest."""
    options = takewhile(lambda word: launch.pypi and word.startswith(_WITH), launch.command)
    further = [option.removeprefix(_WITH) for option in options]
    return further, launch.command[len(further) :]


def install(launch: Launch, program: Program, folder: Path) -> Installed:
    """The installer gets the server's variables, which may name a registry and its token."""
    # A container that was restarted finds what its last run left, which may be half an install.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    log.info("installing", package=launch.npm or launch.pypi)
    if launch.npm:
        return _from_npm(launch.npm, program, folder)
    assert launch.pypi
    return _from_pypi(launch.pypi, split_command(launch)[0], program, folder)


def _from_npm(package: str, program: Program, folder: Path) -> Installed:
    _run(package, program, "npm", "install", f"--prefix={folder}", *_NPM_FLAGS, "--", package)
    name, modules = re.sub("(?<=.)@.*", "", package), folder / "node_modules"
    declared = json.loads((modules / name / "package.json").read_bytes()).get("bin") or {}
    by_name = declared if isinstance(declared, dict) else {name: declared}
    # Several names for one file count as one program, as they do for npx.
    names = list(by_name)[: 1 if len(set(by_name.values())) == 1 else None]
    return Installed(name, modules / ".bin", tuple(each.rpartition("/")[2] for each in names))


def _from_pypi(requirement: str, further: list[str], program: Program, folder: Path) -> Installed:
    _run(requirement, program, "uv", "venv", "--quiet", str(folder))
    flags = ("--quiet", "--compile-bytecode", f"--python={folder}/bin/python")
    _run(requirement, program, "uv", "pip", "install", *flags, "--", requirement, *further)
    name = re.split(r"[^-\w.]", requirement)[0]
    offered = [
        line.partition(",")[0].rpartition("/")[2]
        for record in folder.glob("lib/*/site-packages/*.dist-info/RECORD")
        if _comparable(record.parent.name.partition("-")[0]) == _comparable(name)
        for line in record.read_text(encoding="utf-8").splitlines()
        if line.startswith("../../../bin/")
    ]
    return Installed(name, folder / "bin", tuple(sorted(offered)))


def _comparable(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _run(package: str, program: Program, *words: str) -> None:
    try:
        done = subprocess.run(
            words,
            env=program.base | program.own | {"PATH": program.base["PATH"]},
            cwd=program.base["HOME"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=INSTALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InstallFailed(f"Cannot install {package} within {INSTALL_SECONDS} s") from None
    except OSError as error:
        raise InstallFailed(f"Cannot run {words[0]}: {error.strerror}") from None
    if done.returncode:
        output = Output(0, Credentials(program).in_log)
        output.add("stderr", done.stdout.splitlines())
        raise InstallFailed(f"Cannot install {package}. {words[0]} said:\n{output.tail()}")
