"""Sees through `cmd /c`, `npx` and `uvx` to the package that a command line runs."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pillion_cli.files.clients.entry import EntryError, Process
from pillion_cli.files.clients.fields import quoted

_NPX = (("npx",), ("bunx",), ("pnpx",), ("pnpm", "dlx"))
_UVX = (("uvx",), ("uv", "tool", "run"))
_KNOWN = {words[0] for words in (*_NPX, *_UVX)} | {"cmd", "docker", "node", "podman", "python"}

# Options that change nothing in a pod, and those that have a variable of the same meaning.
_NPX_SWITCHES = "-y --yes -q --quiet -s --silent --prefer-online --prefer-offline --bun"
_NPX_VARIABLES = {"--registry": "npm_config_registry", "--loglevel": "npm_config_loglevel"}
_UVX_SWITCHES = "-q --quiet -n --no-cache --refresh --isolated --native-tls --no-progress"
_UVX_VARIABLES = {
    "-p": "UV_PYTHON",
    "--python": "UV_PYTHON",
    "--prerelease": "UV_PRERELEASE",
    "--default-index": "UV_DEFAULT_INDEX",
    "-i": "UV_DEFAULT_INDEX",
    "--index-url": "UV_DEFAULT_INDEX",
    "--index": "UV_INDEX",
    "--extra-index-url": "UV_INDEX",
}


@dataclass(frozen=True, repr=False)
class Package:
    """What a command line runs, in the terms of `spec.pillion.run`."""

    kind: Literal["npm", "pypi", "image"]
    name: str
    args: tuple[str, ...]
    env: dict[str, str]
    command: tuple[str, ...] = ()
    limits: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def program(word: str) -> str:
    r"""The same for npx, /usr/bin/npx and C:\nodejs\NPX.CMD."""
    return re.sub(r"\.(exe|cmd|bat)$", "", re.split(r"[/\\]", word)[-1].lower())


def split(line: str) -> list[str]:
    """The words of a whole command line that was typed where only the program belongs."""
    words = line.split()
    if len(words) < 2 or (re.search(r"[/\\]", words[0]) and program(words[0]) not in _KNOWN):
        return [line]
    try:
        return shlex.split(line.replace("\\", "\\\\"))
    except ValueError:
        raise EntryError("command has an open quote; put its arguments in args") from None


def without_windows(words: Sequence[str]) -> tuple[str, ...]:
    """Drops the `cmd /c` that Windows needs, and a launcher's Windows path."""
    if program(words[0]) == "cmd":
        switches = [word.lower() for word in words[:4]]
        rest = words[switches.index("/c") + 1 :] if "/c" in switches else ()
        words = [*split(rest[0]), *rest[1:]] if rest else words
    if program(words[0]) in _KNOWN and re.search(r"\\|\.(exe|cmd|bat)$", words[0], re.IGNORECASE):
        return program(words[0]), *words[1:]
    return tuple(words)


def options(
    tool: str, words: Sequence[str], switches: Collection[str], valued: Collection[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """The leading options that take a value, and the words after all options."""
    found, rest = [], list(words)
    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        name, equals, value = word.partition("=")
        if name in valued:
            found.append((name, value if equals or not rest else rest.pop(0)))
        elif word[:2] in valued:
            found.append((word[:2], word[2:]))
        elif name not in switches:
            # What follows a one-letter option may be its value.
            shown = name if name.startswith("--") else name[:2]
            raise EntryError(
                f"{tool}'s option {quoted(shown)} cannot be carried over; remove it, "
                "or write this MCPServer by hand"
            )
    return found, rest


def package(process: Process) -> Package | None:
    """The npm or PyPI package that the process runs, if it runs one."""
    words = (program(process.words[0]), *process.words[1:])
    for starts, read in ((_NPX, _npx), (_UVX, _uvx)):
        for start in starts:
            if words[: len(start)] == start:
                return read(words[len(start) :], process.env)
    return None


def _npx(words: Sequence[str], env: dict[str, str]) -> Package:
    given, rest = options("npx", words, _NPX_SWITCHES.split(), {"-p", "--package", *_NPX_VARIABLES})
    env = env | {_NPX_VARIABLES[name]: value for name, value in given if name in _NPX_VARIABLES}
    named = [value for name, value in given if name not in _NPX_VARIABLES]
    if not rest or len(named) > 1:
        raise EntryError("npx must be given exactly one package; or build an image")
    first, *args = rest
    return Package("npm", (named or [first])[0], tuple(args), env, (first,) if named else ())


def _uvx(words: Sequence[str], env: dict[str, str]) -> Package:
    valued = {"--from", "--with", *_UVX_VARIABLES}
    given, rest = options("uvx", words, _UVX_SWITCHES.split(), valued)
    if not rest:
        raise EntryError("uvx is given no package; name one in args")
    settings: dict[str, str] = {}
    for name, value in given:
        if variable := _UVX_VARIABLES.get(name):
            settings[variable] = f"{settings.get(variable, '')} {value}".strip()
    first, *args = rest
    source = dict(given).get("--from", first).replace(" ", "")
    own_program = re.split(r"[^-\w.]", source)[0]
    chosen = first if "--from" in dict(given) else own_program
    # A command follows uvx's own options, so it can start with more of them.
    extras = [f"--with={value}" for name, value in given if name == "--with"]
    command = (*extras, chosen) if extras or chosen != own_program else ()
    return Package("pypi", source, tuple(args), env | settings, command)
