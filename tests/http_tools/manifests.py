"""Tools of type http and builtin, as Ark's are written."""

from tests.controller.objects import override, resource


def http_tool(name, url, method=None, *, headers=None, spec=None, **http):
    """A dict among the headers' values is a valueFrom."""
    http |= {"url": url, "headers": override(headers or {})["headers"]}
    http |= {"method": method} if method else {}
    return resource("Tool", name, {"type": "http", "http": http, **(spec or {})})


def builtin(name, which=None):
    return resource("Tool", name, {"type": "builtin", "builtin": {"name": which or name}})


def entry(name, **fields):
    return {"type": "http", "name": name, **fields}
