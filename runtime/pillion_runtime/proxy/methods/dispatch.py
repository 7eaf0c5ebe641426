"""Which function answers each method."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping

from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import RpcError
from pillion_core.text import visible
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.methods import lists, prompts, resources, tools
from pillion_runtime.proxy.servers.registry import ServerRegistry

Result = Mapping[str, object]


async def _about_task(registry: ServerRegistry, call: Call) -> Result:
    if not call.caller.is_modern:
        raise not_found(call.method)
    from pillion_runtime.proxy.methods.tasks import requests

    return await requests.answer(registry, call)


LEGACY_ONLY = ("resources/subscribe", "resources/unsubscribe")
_HANDLERS: dict[str, Callable[[ServerRegistry, Call], Awaitable[Result]]] = {
    **dict.fromkeys(lists.KINDS, lists.answer),
    "prompts/get": prompts.get,
    "completion/complete": prompts.complete,
    "resources/read": resources.read,
    "resources/subscribe": resources.subscribe,
    "resources/unsubscribe": resources.unsubscribe,
    **dict.fromkeys(protocol.TASK_METHODS, _about_task),
}


def answer(registry: ServerRegistry, call: Call) -> Coroutine[None, None, Result]:
    # A tool call admits itself, because its refusal is logged.
    return (tools.answer if call.method == "tools/call" else _admit_and_answer)(registry, call)


async def _admit_and_answer(registry: ServerRegistry, call: Call) -> Result:
    handler = _HANDLERS.get(call.method)
    if handler is None:
        raise not_found(call.method)
    await registry.admit(call)
    return await handler(registry, call)


def not_found(method: str) -> RpcError:
    return RpcError(wire.METHOD_NOT_FOUND, f"Method not found: {visible(method, limit=100)}")
