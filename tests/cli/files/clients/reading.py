"""Converts a client's file that is given as text or as a value, with no file on disk."""

import json
from pathlib import Path

from pillion_cli.files.clients import client_file
from pillion_cli.files.clients.convert import convert
from pillion_cli.files.clients.variables import Surroundings


def conversion(content, path="/project/mcp.json", env=None, for_cluster=True, current="/current"):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    data = text if isinstance(text, bytes) else text.encode()
    file = client_file.parse("mcp.json", Path(path), data, expected=True)
    surroundings = Surroundings(Path(path), env or {}, Path(current), Path("/home/me"))
    return convert(file, surroundings, for_cluster=for_cluster)


def servers(content, **options):
    return conversion(content, **options).servers


def one(entry, **options):
    (server,) = servers({"mcpServers": {"a": entry}}, **options)
    return server


def command(line, env=None, **options):
    program, *args = line.split() if isinstance(line, str) else line
    return one({"command": program, "args": args, "env": env}, **options)


def spec(server):
    """The MCPServer's spec, with each reference to a Secret replaced by its value."""
    assert server.problem is None
    *secrets, body = server.objects
    stored = {each["metadata"]["name"]: each["stringData"] for each in secrets}

    def resolved(value):
        match value:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return stored[name][key]
            case [{"name": _}, *_]:
                return {item["name"]: resolved(item.get("value", item)) for item in value}
            case dict():
                return {key: resolved(item) for key, item in value.items()}
        return value

    return resolved(body["spec"])


def run(server):
    return spec(server)["pillion"]["run"]
