"""Sees through `mcp-remote`, a stdio server that only relays to a URL."""

import contextlib
import glob
import re
from collections.abc import Sequence
from dataclasses import replace

from pillion_cli.files.clients import launchers, syntax
from pillion_cli.files.clients.entry import Entry, EntryError, Login, Process, Remote
from pillion_cli.files.clients.fields import Fields
from pillion_cli.files.clients.variables import Filler

_NO_RESOURCE = "--disable-resource-parameter"
_SWITCHES = ("--allow-http", "--debug", "--silent", "--enable-proxy", _NO_RESOURCE)
_CLIENT, _METADATA = "--static-oauth-client-info", "--static-oauth-client-metadata"
_OWN_LOGIN_PAGE = ("--host", "--callback-path", "--auth-timeout")
_VALUED = ("--header", "--transport", "--ignore-tool", _CLIENT, _METADATA, *_OWN_LOGIN_PAGE)


def unwrap(entry: Entry, filler: Filler) -> Entry:
    """The entry for the server behind mcp-remote. Any other entry comes back as it is."""
    if not isinstance(process := entry.server, Process) or (words := _arguments(process)) is None:
        return entry
    given, addresses, rest = [], [], list(words)
    while rest:
        found, rest = launchers.options("mcp-remote", rest, _SWITCHES, _VALUED)
        given += found
        addresses += rest[:1]
        del rest[:1]
    if not addresses:
        raise EntryError("mcp-remote is given no URL; name one in args")
    headers = {}
    for name, colon, value in (text.partition(":") for key, text in given if key == "--header"):
        if not colon:
            raise EntryError('mcp-remote\'s --header takes "Name: value"')
        headers[name.strip()] = re.sub(
            r"\$\{(\w+)\}", lambda found: process.env.get(found[1], found[0]), value
        )
    last = dict(given)
    client, metadata = (_settings(last, option, filler) for option in (_CLIENT, _METADATA))
    login = None
    if {_CLIENT, _METADATA} & set(last) or _NO_RESOURCE in words:
        identity = client.text("client_id"), client.text("client_secret")
        login = Login(*identity, tuple(metadata.text("scope").split()), _NO_RESOURCE not in words)
    sse = {"sse-only": True, "sse-first": True, "http-only": False}.get(last.get("--transport", ""))
    ignored = [each for key, text in given if key == "--ignore-tool" for each in _patterns(text)]
    remote = Remote(addresses[0], headers, sse, login)
    return replace(entry, server=remote, deny=(*entry.deny, *ignored))


def _arguments(process: Process) -> Sequence[str] | None:
    if launchers.program(process.words[0]) == "mcp-remote":
        return process.words[1:]
    with contextlib.suppress(EntryError):
        package = launchers.package(process)
        if package and package.kind == "npm" and package.name.partition("@")[0] == "mcp-remote":
            return package.args
    return None


def _settings(given: dict[str, str], option: str, filler: Filler) -> Fields:
    """An option's JSON, which is in place or, after an @, in a file."""
    text = given.get(option, "{}")
    try:
        return Fields(syntax.jsonc(filler.read(text[1:]) if text[:1] == "@" else text), option)
    except syntax.SyntaxProblem as error:
        raise EntryError(f"{option}: {error}") from None


def _patterns(text: str) -> tuple[str, str]:
    """The pattern as it is written, and for any letter case, which is how mcp-remote matches."""
    plain = "*".join(map(glob.escape, text.split("*")))
    return plain, re.sub("[A-Za-z]", lambda found: f"[{found[0].lower()}{found[0].upper()}]", plain)
