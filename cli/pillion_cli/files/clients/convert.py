"""Turns a client's file into objects, for a cluster or for this machine, one server at a time."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pillion_cli.files.clients import dialects, docker, mcp_remote, objects, portability, registry
from pillion_cli.files.clients.client_file import ClientFile
from pillion_cli.files.clients.entry import Entry, EntryError, Process, Remote
from pillion_cli.files.clients.fields import quoted
from pillion_cli.files.clients.variables import Filler, Surroundings
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import Json

MAX_SERVERS = 500
# This leaves room for a tool's name after the server's, and for the names of the server's objects.
MAX_NAME = 40


@dataclass(frozen=True, repr=False)
class Server:
    """What became of one entry. One that is disabled, or has a problem, has no objects."""

    source: str
    written_name: str
    name: str
    disabled: bool = False
    objects: list[Json] = field(default_factory=list)
    problem: str | None = None
    warnings: list[str] = field(default_factory=list)
    # The caller's variables that the entry refers to.
    taken: list[str] = field(default_factory=list)
    cwd: Path | None = None

    @property
    def label(self) -> str:
        """How a message starts: `mcp.json: server "My Files"`."""
        return f"{self.source}: server {quoted(self.written_name)}"


@dataclass(frozen=True)
class Conversion:
    """A file's servers in order, and the warnings that concern the whole file."""

    servers: list[Server]
    warnings: list[str]


def convert(file: ClientFile, surroundings: Surroundings, *, for_cluster: bool) -> Conversion:
    readers: dict[str, Callable[[Filler], Entry]]
    try:
        if described := registry.server_of(file.document):
            listed = dialects.Listing({registry.name(described): {}})
            readers = dict.fromkeys(listed.entries, partial(registry.read, described))
        else:
            listed = dialects.listing(file.document, surroundings)
            readers = {
                name: partial(dialects.read, name, listed, fills=not file.is_toml)
                for name in listed.entries
            }
    except EntryError as error:
        raise PillionError(f"{file.source}: {error}") from None
    if len(readers) > MAX_SERVERS:
        raise PillionError(f"{file.source}: it has more than {MAX_SERVERS} servers")
    servers = []
    for written, name in valid_names(readers).items():
        filler = Filler(surroundings, listed.is_gemini, listed.inputs)
        known = partial(Server, file.source, written, name, taken=filler.taken)
        # An agent must not get an entry's variables, even if the entry is disabled or broken.
        filler.note_references(listed.entries[written])
        try:
            if written in listed.disabled or dialects.is_disabled(listed.entries[written]):
                # Some variables are named in other ways, which only reading the entry finds.
                with contextlib.suppress(EntryError):
                    _entry(readers[written], filler)
                servers.append(known(disabled=True))
                continue
            entry = _entry(readers[written], filler)
            made = (_for_cluster if for_cluster else _for_this_machine)(name, entry, filler)
        except EntryError as error:
            servers.append(known(problem=filler.without_values(str(error))))
            continue
        cwd = entry.server.cwd if isinstance(entry.server, Process) else None
        warnings = list(dict.fromkeys(map(filler.without_values, filler.warnings)))
        servers.append(known(objects=made, warnings=warnings, cwd=cwd or surroundings.workspace))
    return Conversion(servers, [f"{file.source}: {warning}" for warning in listed.warnings])


def choose(servers: Sequence[Server], names: Collection[str]) -> list[Server]:
    """Those that have one of the names, as written in the file or as made valid."""
    return [each for each in servers if each.name in names or each.written_name in names]


def valid_names(written: Iterable[str]) -> dict[str, str]:
    """A different Kubernetes name for each. A name that is valid already is never changed."""
    cleaned = {name: _cleaned(name) for name in written}
    names = {name: name for name in cleaned if cleaned[name] == name}
    for name, stem in cleaned.items():
        candidate, number = stem, 1
        while name not in names and candidate in names.values():
            number += 1
            candidate = f"{stem[: MAX_NAME - 4].rstrip('-')}-{number}"
        names.setdefault(name, candidate)
    return {name: names[name] for name in cleaned}


def _cleaned(name: str) -> str:
    # Cline names a server from its marketplace by the whole address of its repository.
    own = name.rstrip("/").rpartition("/")[2] if name.startswith("github.com/") else name
    letters = unicodedata.normalize("NFKD", own[:1000]).encode("ascii", "ignore").decode().lower()
    stem = re.sub(r"[^a-z0-9-]+", "-", letters).strip("-")
    return (stem if stem[:1].isalpha() else f"server-{stem}")[:MAX_NAME].rstrip("-")


def _entry(read: Callable[[Filler], Entry], filler: Filler) -> Entry:
    entry = read(filler)
    if isinstance(entry.server, Process):
        entry = replace(entry, server=docker.with_passed_variables(entry.server, filler))
    if unset := list(dict.fromkeys(filler.unset)):
        listed = ", ".join(map(quoted, unset[:10]))
        if len(unset) == 1:
            raise EntryError(f"the variable {listed} is not set; export it")
        raise EntryError(f"the variables {listed} are not set; export them")
    return entry


def _for_cluster(name: str, entry: Entry, filler: Filler) -> list[Json]:
    entry, package = mcp_remote.unwrap(entry, filler), None
    if isinstance(entry.server, Process):
        package = portability.package(entry.server, filler)
    else:
        portability.check_remote(entry.server, filler)
    return objects.write(name, entry, package, filler.private)


def _for_this_machine(name: str, entry: Entry, filler: Filler) -> list[Json]:
    """The command as it is written, so that whatever works in the client works here."""
    with contextlib.suppress(EntryError):
        direct = mcp_remote.unwrap(entry, filler)
        # With no cluster only mcp-remote can log in, so it stays unless no login will be needed.
        if isinstance(remote := direct.server, Remote) and _needs_no_login(remote):
            entry = direct
    if (
        isinstance(process := entry.server, Process)
        and process.cwd
        and not os.path.isdir(process.cwd)
    ):
        raise EntryError("its cwd is not a folder; create it, or correct the entry")
    return objects.write(name, entry, None, filler.private)


def _needs_no_login(remote: Remote) -> bool:
    return remote.login is None and (bool(remote.headers) or remote.url.startswith("http:"))
