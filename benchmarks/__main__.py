"""`python -m benchmarks`, which `make bench` runs."""

import os
import sys
import time

import aiohttp
import click
import uvloop

from benchmarks import (
    availability,
    burst,
    chart,
    growth,
    guardrails,
    large_results,
    peers,
    report,
    rules,
    users,
)
from benchmarks.bridge import costs as bridge
from benchmarks.client import CallFailed, WrongReply
from benchmarks.programs import CORES
from pillion_core.errors import PillionError

# Each has `measure(quick)`, and `targets` and `blocks` of what that returns.
PARTS = {
    "peers": peers,
    "growth": growth,
    "guardrails": guardrails,
    "rules": rules,
    "users": users,
    "large-results": large_results,
    "burst": burst,
    "availability": availability,
    "bridge": bridge,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--quick", is_flag=True, help="Short, rough runs that leave the docs alone.")
@click.option("--envoy", is_flag=True, help="Also install Envoy, and measure it among the peers.")
def main(parts: tuple[str, ...], quick: bool, envoy: bool) -> None:
    """Measures the proxy and the bridge on loopback, and rewrites their figures in docs/.

    Runs every part unless some are named. Fails on a wrong reply or a missed target.
    """
    os.sched_setaffinity(0, CORES[:1])
    missed = []
    for name in parts or PARTS:
        part, start = PARTS[name], time.monotonic()
        click.echo(f"# {name}\n")
        try:
            result = uvloop.run(
                peers.measure(quick, envoy) if part is peers else part.measure(quick)
            )
        except (CallFailed, WrongReply, PillionError, aiohttp.ClientError) as error:
            raise click.ClickException(f"{name}: {error}") from None
        blocks = part.blocks(result)
        click.echo("\n\n".join([*blocks.values(), f"({time.monotonic() - start:.0f} s)\n"]))
        missed += [target for target in part.targets(result) if not target.is_met]
        if not quick:
            report.publish(name, result, blocks)
            if part is peers:
                drawn = chart.draw(peers.chart_groups(result))
                (report.DOCS / "performance.svg").write_text(drawn, "utf-8")
    for target in missed:
        click.echo(f"Missed: {target.what} is {target.value:.3g}, over {target.at_most:.3g}")
    sys.exit(bool(missed))


main()
