"""Checks that a Model's provider answers and takes its key, with no request that costs tokens.

No part of an answer goes into a message, since whoever writes a Model chooses where this connects.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from pillion_core import config
from pillion_core.client.http.addresses import LoopbackRefused
from pillion_core.client.http.dialing import Guard
from pillion_core.client.http.network import Network
from pillion_core.client.provider import ProviderClient
from pillion_core.server_errors import OutcomeUnknown, ServerError
from pillion_kube.resources.conditions import Claim

TIMEOUT_SECONDS = 30.0
_MAX_BYTES = 256 << 10
_INFERENCE = {"anthropic": "messages", "bedrock": "invoke"}
# How OpenAI and AWS answer a valid key that may run a model but not list anything.
_LACKS_RIGHT = re.compile(rb"missing scopes|not authorized to perform", re.IGNORECASE)

_LOOPBACK = Claim(
    "Unknown",
    "NotProbed",
    "The address is loopback, which means a model inside the agent's own pod. "
    "Sidecars use it, and the controller does not probe it",
)


async def probe(
    model: config.Model,
    guard: Guard,
    explain: Callable[[ServerError], Awaitable[str]] | None = None,
) -> Claim:
    """`explain` words a failure to reach the provider, with what the cluster knows of its cause."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS), Network(guard) as network:
            return await _ask(ProviderClient(network, model), model)
    except LoopbackRefused:
        return _LOOPBACK
    except TimeoutError:
        return _failed(f"The provider gave no answer within {TIMEOUT_SECONDS:g} s")
    except ServerError as error:
        if isinstance(error, OutcomeUnknown):
            return _failed(f"Cannot reach the provider: {error.cause}")
        return _failed(f"Cannot reach the provider: {await explain(error) if explain else error}")


async def _ask(client: ProviderClient, model: config.Model) -> Claim:
    status, body = await _fetch(client, "async-invoke" if model.provider == "bedrock" else "models")
    if status == 200:
        if await _is_unknown(client, model, body):
            return _failed("The provider has no such model; correct spec.model")
        return _available("The provider answers, and accepts the key")
    if status in (401, 403) and _LACKS_RIGHT.search(body):
        return _available("The provider knows the key, which may not list its models")
    if status == 404:
        # This tells a gateway that has no list from a wrong URL. With no prompt, nothing can run.
        status, _ = await _fetch(client, _INFERENCE.get(model.provider, "chat/completions"), b"{}")
    if status in (200, 400, 405, 422, 429, 501):
        return _available("The provider answers. It lists no models, so the key is not checked")
    is_refused = status in (401, 403)
    advice = "it refused the configured key, so check apiKey" if is_refused else "check its baseUrl"
    return _failed(f"The provider answered HTTP {status}{f'; {advice}' if status < 500 else ''}")


async def _is_unknown(client: ProviderClient, model: config.Model, listed: bytes) -> bool:
    """A list leaves out aliases, and many servers take any name. Only a plain denial counts."""
    if model.provider not in ("openai", "anthropic") or f'"{model.model}"'.encode() in listed:
        return False
    status, body = await _fetch(client, f"models/{quote(model.model, safe=':')}")
    is_named = b"not_found_error" in body and model.model.encode() in body
    return status == 404 and (b"model_not_found" in body or is_named)


async def _fetch(
    client: ProviderClient, operation: str, body: bytes | None = None
) -> tuple[int, bytes]:
    with await client.send(operation, body) as response:
        return response.status, await response.up_to(_MAX_BYTES)


def _available(message: str) -> Claim:
    return Claim("True", "Available", message)


def _failed(message: str) -> Claim:
    return Claim("False", "ModelProbeFailed", message)
