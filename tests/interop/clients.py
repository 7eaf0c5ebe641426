"""The official Python client, at each revision and over each transport."""

import asyncio
import contextlib
import uuid
from dataclasses import dataclass
from unittest import mock

import anyio
import httpx2
import mcp
import mcp_types as types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tests.interop.eras import LEGACY, MODERN


@dataclass(frozen=True)
class Kind:
    name: str
    revision: str
    transport: str = "http"


KINDS = (
    Kind("modern", MODERN),
    Kind("legacy", LEGACY),
    Kind("legacy-sse", LEGACY, "sse"),
    Kind("june-2025", "2025-06-18"),
    Kind("march-2025", "2025-03-26"),
    Kind("november-2024", "2024-11-05", "sse"),
)


@contextlib.asynccontextmanager
async def connect(kind, base_url, **options):
    """A client whose `notices` lists the notifications that it has had."""
    notices = []

    async def record(message):
        if not isinstance(message, Exception):
            notices.append(message)

    transport, http = f"{base_url}/mcp", contextlib.nullcontext()
    if kind.transport == "sse":
        transport = sse_client(f"{base_url}/sse")
    elif kind.revision == MODERN:
        # A client that names no conversation would be steered to the legacy era.
        http = httpx2.AsyncClient(headers={"Pillion-Session": uuid.uuid4().hex}, timeout=None)
        transport = streamable_http_client(transport, http_client=http)
    client = mcp.Client(
        transport,
        mode="auto" if kind.revision == MODERN else "legacy",
        message_handler=record,
        read_timeout_seconds=60,
        cache=None,
        **options,
    )
    async with http, contextlib.AsyncExitStack() as stack:
        # The SDK has no setting for the revision that its handshake offers.
        with mock.patch("mcp.client.session.LATEST_HANDSHAKE_VERSION", min(kind.revision, LEGACY)):
            await stack.enter_async_context(client)
        assert client.protocol_version == kind.revision
        client.notices = notices
        yield client
        # The SDK's HTTP+SSE reader fails if a notice arrives just as the client closes.
        try:
            await stack.aclose()
        except* anyio.BrokenResourceError:
            pass


@contextlib.asynccontextmanager
async def watching(client, *uris):
    """Asks for list changes, and for updates of `uris`, as the client's era does."""
    if client.protocol_version != MODERN:
        for uri in uris:
            await client.subscribe_resource(uri)
        yield
        for uri in uris:
            await client.unsubscribe_resource(uri)
        return
    async with client.listen(
        tools_list_changed=True,
        prompts_list_changed=True,
        resources_list_changed=True,
        resource_subscriptions=uris,
    ):
        yield


def heard(client, method):
    """The parameters of each notification of this method."""
    return [each.params for each in client.notices if each.method == f"notifications/{method}"]


def answering(signature, barrier=None):
    """Callbacks that sign each answer. With a barrier, none answers until all have been asked."""

    async def sign(question):
        if barrier:
            await asyncio.wait_for(barrier.wait(), 60)
        return f"{question} by {signature}"

    async def elicit(_, params):
        field = next(iter(params.requested_schema["properties"]))
        return types.ElicitResult(action="accept", content={field: await sign(params.message)})

    async def sample(_, params):
        content = types.TextContent(text=await sign(params.messages[0].content.text))
        return types.CreateMessageResult(role="assistant", content=content, model="none")

    async def roots(_):
        return types.ListRootsResult(
            roots=[types.Root(uri="file:///", name=f"root of {signature}")]
        )

    return {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": roots,
    }


def text(result):
    """The text of a tool call that succeeded."""
    assert not result.is_error, result.content
    return "".join(block.text for block in result.content if block.type == "text")
