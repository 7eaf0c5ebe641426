"""`sdk_servers PORT`: one server from the official Python SDK for each revision and transport."""

import contextlib
import functools
import sys
import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

import anyio
import mcp_types as types
import uvicorn
from mcp.server import NotificationOptions
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.prompts.base import Prompt
from mcp.server.mcpserver.resources import TextResource
from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.interop.eras import LEGACY, MODERN, counter_offer, only


@dataclass(frozen=True)
class Kind:
    name: str
    revision: str
    transport: str = "http"
    # A JSON reply leaves no room for progress, logs or requests before the result.
    json_replies: bool = False
    stateless: bool = False

    def url(self, port):
        path = "sse" if self.transport == "sse" else "mcp"
        return f"http://127.0.0.1:{port}/{self.name}/{path}"


KINDS = (
    Kind("modern", MODERN),
    Kind("modern-json", MODERN, json_replies=True),
    Kind("legacy", LEGACY),
    Kind("legacy-json", LEGACY, json_replies=True),
    Kind("legacy-stateless", LEGACY, stateless=True),
    Kind("legacy-sse", LEGACY, "sse"),
    Kind("june-2025", "2025-06-18"),
    Kind("march-2025", "2025-03-26"),
    Kind("november-2024", "2024-11-05", "sse"),
)


class Sum(BaseModel):
    total: int
    server: str


class Answer(BaseModel):
    word: str


def add_plain_tools(server):
    @server.tool(title="Add", annotations=types.ToolAnnotations(read_only_hint=True))
    async def add(a: int, b: int) -> Sum:
        """Adds two numbers."""
        return Sum(total=a + b, server=server.name)

    @server.tool()
    async def fail() -> str:
        raise ToolError("out of paper")

    @server.tool()
    async def route(owner: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Owner"})]):
        return owner

    @server.tool(structured_output=False)
    async def media():
        return [
            types.AudioContent(data="AAAA", mime_type="audio/wav"),
            types.ResourceLink(name="readme", uri=f"{server.name}://docs/readme"),
        ]

    @server.tool()
    async def chatter(text: str, ctx: Context) -> str:
        await ctx.debug(f"quiet {text}")
        await ctx.warning(f"loud {text}")
        return "said"


def add_slow_tools(server):
    signals = defaultdict(anyio.Event)

    @server.tool()
    async def hold(key: str, ctx: Context) -> str:
        """Reports progress, then waits for `release`."""
        await ctx.report_progress(1, 2, key)
        signals[f"started {key}"].set()
        try:
            await signals[f"released {key}"].wait()
        except anyio.get_cancelled_exc_class():
            signals[f"cancelled {key}"].set()
            raise
        return key

    @server.tool()
    async def release(key: str) -> None:
        signals[f"released {key}"].set()

    @server.tool()
    async def has_happened(signal: str) -> bool:
        return signals[signal].is_set()


def add_asking_tools(server):
    async def question(topic: str) -> Elicit[Answer]:
        return Elicit(topic, Answer)

    async def completion(topic: str) -> Sample:
        message = types.SamplingMessage(role="user", content=types.TextContent(text=topic))
        return Sample([message], max_tokens=10)

    async def workspace() -> ListRoots:
        return ListRoots()

    @server.tool()
    async def elicit(topic: str, answer: Annotated[Answer, Resolve(question)]) -> str:
        return answer.word

    @server.tool()
    async def sample(
        topic: str, answer: Annotated[types.CreateMessageResult, Resolve(completion)]
    ) -> str:
        return answer.content.text

    @server.tool()
    async def roots(answer: Annotated[types.ListRootsResult, Resolve(workspace)]) -> str:
        return answer.roots[0].name


def add_prompts_and_resources(server):
    @server.prompt()
    async def greet(person: str) -> str:
        return f"{server.name} greets {person}"

    @server.resource(f"{server.name}://docs/readme")
    async def readme() -> str:
        return f"readme of {server.name}"

    @server.resource(f"{server.name}://pages/{{number}}")
    async def page(number: str) -> str:
        return f"page {number} of {server.name}"

    @server.completion()
    async def complete(ref, argument, context):
        target = ref.name if isinstance(ref, types.PromptReference) else ref.uri
        return types.Completion(values=[f"{server.name} {target} {argument.value}"])


def add_notices(server):
    """The SDK announces changes to modern clients only, so legacy sessions are tracked here."""
    sessions, subscribers = {}, defaultdict(dict)

    async def track(ctx, call_next):
        if ctx.method == "notifications/initialized":
            sessions[id(ctx.session._connection)] = ctx.session
        return await call_next(ctx)

    async def subscribe(ctx, params):
        subscribers[params.uri][id(ctx.session._connection)] = ctx.session
        return types.EmptyResult()

    async def unsubscribe(ctx, params):
        subscribers[params.uri].pop(id(ctx.session._connection), None)
        return types.EmptyResult()

    async def set_level(ctx, params):
        return types.EmptyResult()

    inner = server._lowlevel_server
    inner.middleware.append(track)
    inner.add_request_handler("resources/subscribe", types.SubscribeRequestParams, subscribe)
    inner.add_request_handler("resources/unsubscribe", types.UnsubscribeRequestParams, unsubscribe)
    inner.add_request_handler("logging/setLevel", types.SetLevelRequestParams, set_level)
    inner.create_initialization_options = functools.partial(
        inner.create_initialization_options, NotificationOptions(True, True, True)
    )

    @server.tool()
    async def offer(name: str, ctx: Context) -> None:
        """Makes `name` the one extra tool, prompt and resource, and announces it."""
        for table in (
            server._tool_manager._tools,
            server._prompt_manager._prompts,
            server._resource_manager._resources,
        ):
            for key in [key for key in table if "extra" in key]:
                del table[key]
        server.add_tool(lambda: name, name=name)
        server.add_prompt(Prompt.from_function(lambda: name, name=name))
        server.add_resource(TextResource(uri=f"{server.name}://docs/{name}", name=name, text=name))
        await ctx.notify_tools_changed()
        await ctx.notify_prompts_changed()
        await ctx.notify_resources_changed()
        for session in list(sessions.values()):
            await session.send_tool_list_changed()
            await session.send_prompt_list_changed()
            await session.send_resource_list_changed()

    @server.tool()
    async def touch(uri: str, ctx: Context) -> None:
        await ctx.notify_resource_updated(uri)
        for session in list(subscribers[uri].values()):
            await session.send_resource_updated(uri)


def build(kind):
    middleware = [] if kind.revision == MODERN else [counter_offer(kind.revision)]
    server = MCPServer(kind.name, log_level="WARNING", middleware=middleware)
    add_plain_tools(server)
    add_slow_tools(server)
    add_asking_tools(server)
    add_prompts_and_resources(server)
    add_notices(server)
    return server


def application():
    routes, streamable = [], []
    for kind in KINDS:
        server = build(kind)
        if kind.transport == "sse":
            app = server.sse_app()
        else:
            app = server.streamable_http_app(
                json_response=kind.json_replies,
                json_cancel_on_disconnect=kind.revision == MODERN,
                stateless_http=kind.stateless,
            )
            app = only(kind.revision, app)
            streamable.append(server)
        routes.append(Mount(f"/{kind.name}", app))

    @contextlib.asynccontextmanager
    async def lifespan(_):
        async with contextlib.AsyncExitStack() as stack:
            for server in streamable:
                await stack.enter_async_context(server.session_manager.run())
            yield

    return Starlette(routes=routes, lifespan=lifespan)


if __name__ == "__main__":
    # Logging, sampling and roots are deprecated, and still part of the protocol.
    warnings.simplefilter("ignore")
    uvicorn.run(application(), port=int(sys.argv[1]), log_level="warning")
