"""`tasks_server PORT`: FastMCP's tasks extension, with the tools that the suite calls."""

import asyncio
import logging
import sys
from collections import Counter
from datetime import timedelta

import mcp_types as types
import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension
from mcp.shared.exceptions import MCPError

from tests.interop.eras import MODERN

OPTIONAL = TaskConfig(mode="optional", poll_interval=timedelta(milliseconds=100))
REQUIRED = TaskConfig(mode="required", poll_interval=timedelta(milliseconds=100))


class AskingFirst(TasksExtension):
    """One scenario wants a question before the task is made, and FastMCP asks only inside it."""

    async def intercept_tool_call(self, params, context, call_next):
        is_modern = context.request_context.protocol_version == MODERN
        if params.name == "test_tool_with_task" and is_modern:
            if not params.input_responses:
                return asking("user_name")
            params.arguments = params.input_responses["user_name"].content
        return await super().intercept_tool_call(params, context, call_next)


logging.disable(logging.CRITICAL)
server = FastMCP("tasks")
server.add_extension(AskingFirst(concurrency=50))
starts = Counter()


def asking(*keys):
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    params = types.ElicitRequestFormParams(message="Who?", requested_schema=schema)
    return types.InputRequiredResult(
        input_requests={key: types.ElicitRequest(params=params) for key in keys}
    )


@server.tool
def greet(name: str) -> str:
    return f"Hello, {name}!"


@server.tool(task=OPTIONAL)
async def slow_compute(seconds: float = 0, label: str = "") -> str:
    await asyncio.sleep(seconds)
    return f"computed {label}"


@server.tool(task=REQUIRED)
async def failing_job() -> str:
    raise ToolError("the job failed")


@server.tool(task=OPTIONAL)
async def protocol_error_job() -> str:
    raise MCPError(code=types.INTERNAL_ERROR, message="the job broke")


@server.tool(task=OPTIONAL)
async def confirm_delete(ctx: Context, filename: str = "") -> str | types.InputRequiredResult:
    return f"deleted {filename}" if ctx.input_responses else asking("confirm")


@server.tool(task=OPTIONAL)
async def multi_input(ctx: Context) -> str | types.InputRequiredResult:
    return "both answered" if ctx.input_responses else asking("first", "second")


@server.tool(task=REQUIRED)
async def test_tool_with_task(name: str) -> str:
    return f"Hello, {name}!"


@server.tool(task=REQUIRED)
async def ask_twice(ctx: Context) -> str | types.InputRequiredResult:
    if not ctx.input_responses:
        return asking("first", "second")
    return ", ".join(answer.content["name"] for answer in ctx.input_responses.values())


@server.tool(task=REQUIRED)
async def count_starts(label: str) -> int:
    starts[label] += 1
    await asyncio.sleep(0.2)
    return starts[label]


uvicorn.run(
    server.http_app(), port=int(sys.argv[1]), log_level="critical", timeout_graceful_shutdown=1
)
