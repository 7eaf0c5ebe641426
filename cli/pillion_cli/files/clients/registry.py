"""A registry's server.json, as the entry that a client would make of it."""

import re
from typing import Any

from pillion_cli.files.clients.entry import Entry, EntryError, Process, Remote
from pillion_cli.files.clients.fields import Fields, as_text
from pillion_cli.files.clients.variables import Filler, input_variable, is_general

_LAUNCHERS = {
    "npm": ("npx", "-y"),
    "pypi": ("uvx",),
    "oci": ("docker", "run", "-i", "--rm"),
}
_GENERIC = re.compile(r"(mcp|server|[-_.])*", re.IGNORECASE)


def server_of(document: dict[str, Any]) -> Fields | None:
    """The server that the document describes. The registry's API wraps it in "server"."""
    for candidate in (document, document.get("server")):
        if isinstance(candidate, dict):
            server = Fields(candidate, "the file")
            if "name" in server and ("packages" in server or "remotes" in server):
                return server
    return None


def name(server: Fields) -> str:
    """The last part of io.example/weather, or the owner's if that says nothing, as "mcp" does."""
    owner, _, own = server.text("name").rpartition("/")
    return owner.rpartition(".")[2] if owner and _GENERIC.fullmatch(own) else own


def read(server: Fields, filler: Filler) -> Entry:
    """The first stdio package that Pillion can run, or else the first remote."""
    description = server.text("description")
    for package in (Fields(each, "a package") for each in server.items("packages")):
        kind = package.text("registryType", "registryName").lower()
        if kind in _LAUNCHERS and package.section("transport").text("type") in ("", "stdio"):
            return Entry(_process(kind, package, filler), description)
    for remote in (Fields(each, "a remote") for each in server.items("remotes")):
        url = _filled(remote.text("url"), remote, filler)
        headers = _named(remote, "headers", filler)
        sse = remote.text("type", "transportType").lower() == "sse"
        return Entry(Remote(url, headers, sse), description)
    raise EntryError(
        "it has no remote, and no stdio package from npm, PyPI or an image registry; "
        "start the server yourself, and write an MCPServer with its address"
    )


def _process(kind: str, package: Fields, filler: Filler) -> Process:
    identifier, version = (
        package.text("identifier") or package.text("name"),
        package.text("version"),
    )
    if not identifier or identifier.startswith("-"):
        raise EntryError("its package has no valid identifier")
    env = _named(package, "environmentVariables", filler)
    options = _arguments(package, "runtimeArguments", filler)
    if kind == "oci":
        has_version = re.search(r"[:@]", identifier.rpartition("/")[2])
        target = f"{identifier}:{version}" if version and not has_version else identifier
        options += [word for variable in env for word in ("-e", variable)]
    else:
        target = f"{identifier}@{version}" if version else identifier
    # Some files spell out the whole command line there.
    options = [word for word in options if word not in (*_LAUNCHERS[kind], identifier, target)]
    arguments = _arguments(package, "packageArguments", filler)
    if options[-1:] == ["--from"]:
        options.pop()
    return Process((*_LAUNCHERS[kind], *options, target, *arguments), env)


def _named(parent: Fields, key: str, filler: Filler) -> dict[str, str]:
    values = {}
    for each in (Fields(item, f"each item of {key}") for item in parent.items(key)):
        name = each.text("name")
        is_own = key == "environmentVariables" and not is_general(name)
        if (value := _value(each, name if is_own else input_variable(name), filler)) is not None:
            values[name] = value
    return values


def _arguments(package: Fields, key: str, filler: Filler) -> list[str]:
    words = []
    for each in (Fields(item, f"each item of {key}") for item in package.items(key)):
        option = each.text("name") if each.text("type").lower() == "named" else ""
        is_switch = each.text("format") == "boolean"
        if option and each.flag("isRequired") and is_switch and "value" not in each:
            words.append(option)
            continue
        label = option or each.text("valueHint") or each.text("name") or "argument"
        if (value := _value(each, input_variable(label), filler)) is None:
            continue
        if option and is_switch and value in ("true", "false"):
            words += [option] if value == "true" else []
        else:
            words += [option, value] if option else [value]
    return words


def _value(described: Fields, variable: str, filler: Filler) -> str | None:
    """An input's fixed value, else the caller's variable, else its default."""
    if "value" in described:
        unset = len(filler.unset)
        value = _filled(as_text(described.get("value"), "value"), described, filler)
        if len(filler.unset) > unset and described.flag("isRequired") is False:
            del filler.unset[unset:]
            return None
    elif "default" in described or described.flag("isRequired"):
        default = described.text("default") if "default" in described else None
        value = filler.required(variable, default)
    elif not (value := filler.optional(variable) or ""):
        return None
    if described.flag("isSecret"):
        filler.private.add(value)
    return value


def _filled(template: str, parent: Fields, filler: Filler) -> str:
    variables = parent.section("variables")

    def value(found: re.Match[str]) -> str:
        if found[1] not in variables:
            return found[0]
        variable = input_variable(found[1])
        described = variables.section(found[1])
        if "value" in described:
            return described.text("value")
        return _value(described, variable, filler) or filler.required(variable)

    return as_text(re.sub(r"\{([^{}]++)\}", value, template), "a value")
