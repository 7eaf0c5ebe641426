"""`pillion console -f` in front of servers whose text tries to be markup, or to hide."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

import yaml

from tests.console.browser import running_console
from tests.support.scripted import Scripted, tool

MARKUP = '<img src="planted.png" onerror="document.title=1"><script>planted()</script>'
LONG_NUMBER = 12345678901234567891
READ_ONLY = {"readOnlyHint": True}
ORDER = {
    "type": "object",
    "required": ["id", "address"],
    "properties": {
        "id": {"type": "integer", "description": MARKUP},
        "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "account": {"enum": [LONG_NUMBER, MARKUP]},
        "urgent": {"type": "boolean", "default": True},
        "tags": {"type": "array", "items": {"type": "string"}},
        "address": {"$ref": "#/$defs/address"},
        "extra": {"oneOf": [{"type": "string"}, {"type": "object"}]},
        "__proto__": {"type": "string"},
    },
    "$defs": {
        "address": {
            "type": "object",
            "properties": {"city": {"type": "string"}, "forward": {"$ref": "#/$defs/address"}},
        }
    },
}
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}


@contextlib.contextmanager
def console(folder):
    """Yields its `url`, and the servers `shop` and `wiki`."""
    shop = Scripted(
        tools=[
            tool("order", inputSchema=ORDER, annotations=READ_ONLY, description=f"{MARKUP}\u202e!"),
            tool("erase", inputSchema=TEXT),
            tool("refund", inputSchema=TEXT, annotations={"destructiveHint": False}),
            tool("hidden"),
        ]
    )
    wiki = Scripted(tools=[tool("read", description="Reads a page.")])
    policy = {"deny": ["hidden"], "approval": [{"tools": ["refund"], "timeout": "1h"}]}
    objects = [
        _server("shop", shop, policy),
        _server("wiki", wiki, {"pin": True}),
        _object("Agent", "buyer", prompt="Buy.", pillion={"tools": {"allow": ["shop__order"]}}),
        _object("Query", "ask", target={"type": "agent", "name": "buyer"}, input=MARKUP),
    ]
    (folder / "all.yaml").write_text(yaml.safe_dump_all(objects))
    arguments = "console", "-f", folder / "all.yaml", "-n", "team"
    with _running(shop, wiki), running_console(*arguments) as url:
        yield SimpleNamespace(url=url, shop=shop, wiki=wiki)


def _object(kind, name, **spec):
    head = {"apiVersion": "ark.mckinsey.com/v1alpha1", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": spec}


def _server(name, scripted, tools):
    address = {"value": scripted.url}
    return _object("MCPServer", name, address=address, description=MARKUP, pillion={"tools": tools})


@contextlib.contextmanager
def _running(*servers):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    for server in servers:
        asyncio.run_coroutine_threadsafe(server.start(), loop).result()
    try:
        yield
    finally:
        for server in servers:
            asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
