"""`pillion agent`: the ready-made agent, and `submit` to give it work."""

import asyncio
import dataclasses
import json
import os
import signal
import sys
from typing import TYPE_CHECKING, BinaryIO

import click
from click.core import ParameterSource

from pillion_cli import terminal
from pillion_cli.commands import options
from pillion_cli.files import user_file
from pillion_core import conventions, log
from pillion_core.errors import PillionError
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_runtime.agent.task import Answer


@click.group(invoke_without_command=True)
@click.option("--prompt", metavar="TEXT", help="Run this one task, with no queue. - reads stdin.")
@click.option("--queries", is_flag=True, help="Run the Queries that the pod's sidecar takes.")
# `pillion query -f` hands its run over with these two.
@click.option("--run-file", type=click.File("rb"), hidden=True)
@click.option("--run-timeout", type=float, default=0, hidden=True)
@user_file.option
@options.output
@click.pass_context
def command(
    context: click.Context,
    prompt: str | None,
    queries: bool,
    run_file: BinaryIO | None,
    run_timeout: float,
    user_jwt: str | None,
    output: str,
) -> None:
    """Run the ready-made agent: a queue worker, an executor of Queries, or one task.

    \b
    AGENT_MODEL          the model's name, unless the Agent has a Model
    AGENT_PROVIDER       anthropic (default) or openai
    ANTHROPIC_API_KEY    or OPENAI_API_KEY
    ANTHROPIC_BASE_URL   or OPENAI_BASE_URL, for a compatible server
    AGENT_SYSTEM_PROMPT  the instructions, unless the pod is bound to an Agent
    TASK_QUEUE_URL       a Redis URL or host:port; not with --prompt or --queries

    Tools come from the sidecar at AGENT_MCP_URL or, without one, from AGENT_MCP_SERVERS.
    """
    if context.invoked_subcommand:
        has_file = context.get_parameter_source("user_jwt") is ParameterSource.COMMANDLINE
        if prompt is not None or queries or has_file or output != "text":
            raise click.UsageError("options for submit go after it")
        return
    if queries and prompt is not None:
        raise click.UsageError("give --queries or --prompt, not both")
    if user_jwt and prompt is None:
        raise click.UsageError(
            f"--user-file and ${conventions.USER_VARIABLE} need --prompt; "
            "a worker takes each task's user from the queue"
        )
    # A container's first process ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(143 if prompt is not None or run_file else 0))
    from pillion_runtime.agent import settings, task

    if run_file:
        _answer_query(run_file.read(), run_timeout)
    elif prompt is None:
        agent, worker = (settings.for_queries if queries else settings.for_worker)(os.environ)
        log.configure(agent.log_level)
        from pillion_runtime.agent.main import run_queries, work

        asyncio.run((run_queries if queries else work)(agent, worker))
    else:
        agent = settings.for_one_task(os.environ)
        one = task.parse(_fields(prompt, None, user_jwt))
        # The steps already report each failure, so the libraries' warnings are left out.
        log.configure("error")
        from pillion_runtime.agent.main import answer_once

        _print(asyncio.run(answer_once(agent, one, _step)), output)


@command.command()
@click.argument("text")
@click.option("--wait", is_flag=True, help="Wait for the task to end, and print its answer.")
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="Wait, but give up after this long. The task stays queued.",
)
@click.option(
    "--overrides", type=click.File("rb"), help="A JSON file of headers for this task alone."
)
@user_file.option
@click.option("--queue", "url", envvar="TASK_QUEUE_URL", show_envvar=True, help="Redis's address.")
@click.option("--stream", envvar="TASK_QUEUE_STREAM", show_envvar=True, help="The stream's name.")
@options.output
def submit(
    text: str,
    wait: bool,
    timeout: float | None,
    overrides: BinaryIO | None,
    user_jwt: str | None,
    url: str | None,
    stream: str | None,
    output: str,
) -> None:
    """Queue TEXT as a task, and print its id. With - as TEXT, read it from stdin."""
    from pillion_runtime.agent import settings
    from pillion_runtime.agent.queue import submission

    if timeout is not None and not timeout > 0:
        raise click.BadParameter("must be a positive number of seconds", param_hint="--timeout")
    if not (url := (url or "").strip()):
        raise PillionError("TASK_QUEUE_URL is not set (a Redis URL or host:port); or use --queue")
    name = (stream or "").strip() or settings.DEFAULT_STREAM
    fields = _fields(text, overrides, user_jwt)

    async def run() -> None:
        async with submission.submit(url, name, fields) as (id, answer):
            if wait or timeout:
                _step(f"queued {id}")
                _print(await asyncio.wait_for(answer(), timeout), output, task_id=id)
            else:
                click.echo(json.dumps({"task_id": id}) if output == "json" else id)

    try:
        asyncio.run(run())
    except TimeoutError:
        raise PillionError(
            f'no result after {timeout:g} s; the task stays queued. Is a worker on "{name}"?'
        ) from None


def _answer_query(data: bytes, seconds: float) -> None:
    import msgspec

    from pillion_core.executor_api import Run
    from pillion_runtime.agent import settings
    from pillion_runtime.agent.main import answer_once
    from pillion_runtime.agent.task import Task

    run, agent = msgspec.json.decode(data, type=Run), settings.for_one_task(os.environ)
    agent = dataclasses.replace(agent, timeout=seconds, timeout_setting="the Query's timeout")
    log.configure("error")
    _print(asyncio.run(answer_once(agent, Task(run.input, target=run.type), _step)), "text")


def _fields(text: str, overrides: BinaryIO | None, user_jwt: str | None) -> dict[bytes, bytes]:
    from pillion_runtime.agent.task import MAX_OVERRIDES_BYTES, MAX_PROMPT_BYTES

    prompt = sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1) if text == "-" else os.fsencode(text)
    fields = {b"prompt": prompt} | ({b"user_jwt": user_jwt.encode()} if user_jwt else {})
    if overrides is None:
        return fields
    given = overrides.read(MAX_OVERRIDES_BYTES + 1)
    if not given.strip():
        # The command that was to write the file probably failed. Do not use the shared credential.
        raise PillionError("the overrides file is empty; leave out --overrides to use none")
    return fields | {b"overrides": given}


def _step(text: str) -> None:
    click.echo(visible(text), err=True)


def _print(answer: "Answer", output: str, **fields: str) -> None:
    if output == "text":
        terminal.print_prose(answer.text)
        return
    tokens = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
    click.echo(json.dumps({**fields, "result": answer.text, **tokens}))
