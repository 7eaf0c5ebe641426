"""`python -m benchmarks.soak`, which `make soak` runs."""

import asyncio
import signal
import sys
from typing import Any

import aiohttp
import click
import uvloop

from benchmarks import report
from benchmarks.client import CallFailed, WrongReply
from benchmarks.soak import figures
from benchmarks.soak.plan import Plan
from benchmarks.soak.whole import soak
from pillion_core.errors import PillionError


async def _until_stopped(plan: Plan) -> dict[str, Any]:
    running = asyncio.create_task(soak(plan, say=click.echo))
    # A SIGTERM would otherwise leave the servers running.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    return await running


@click.command(context_settings={"show_default": True})
@click.option("--calls", type=click.IntRange(1000, 10_000_000), default=1_000_000)
@click.option("--seed", default=1, help="Chooses the calls and their faults.")
@click.option("--minutes", type=click.IntRange(1, 150), default=90, help="When to stop anyway.")
@click.option("--broker/--no-broker", default=True, help="Users and approvals, on an API server.")
@click.option("--docs/--no-docs", default=True, help="Write the figures into docs/reliability.md.")
def main(calls: int, seed: int, minutes: int, broker: bool, docs: bool) -> None:
    """Sends calls through the proxy among faults, on loopback. Fails if any check does."""
    plan = Plan(calls, seed, has_broker=broker, seconds=minutes * 60)
    try:
        result = uvloop.run(_until_stopped(plan))
    except (CallFailed, WrongReply, PillionError, aiohttp.ClientError) as error:
        raise click.ClickException(str(error)) from None
    except asyncio.CancelledError:
        raise click.Abort from None
    blocks = figures.blocks(result)
    click.echo("\n\n".join(["", *blocks.values(), *result["complaints"]]))
    if docs:
        report.publish("soak", result, blocks)
    sys.exit(not all(target.is_met for target in figures.targets(result)))


main()
