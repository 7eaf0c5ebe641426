"""`python -m benchmarks.cluster`."""

import contextlib
import io
import os
import subprocess
import sys
import time

import click

from benchmarks import report
from benchmarks.cluster import approvals, broker, fleet, pods, queries
from tests.support.processes import ROOT

# Each has `measure(quick)`, and `targets` and `blocks` of what that returns.
PARTS = {"fleet": fleet, "pods": pods, "approvals": approvals, "queries": queries, "broker": broker}


def enter_sandbox(needs_images: bool) -> None:
    """Runs this command again where it can start a cluster, and reach nothing else."""
    os.chdir(ROOT)
    os.environ["PATH"] = f"{ROOT}/.tools/conda/bin{os.pathsep}{os.environ['PATH']}"
    if needs_images and subprocess.run("scripts/build-test-images", stdout=sys.stderr).returncode:
        raise click.ClickException("the images did not build")
    command = ["scripts/sandbox", sys.executable, "-m", "benchmarks.cluster", *sys.argv[1:]]
    os.execv(command[0], command)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--quick", is_flag=True, help="Short, rough runs that leave the docs alone.")
def main(parts: tuple[str, ...], quick: bool) -> None:
    """Measures Pillion in a throwaway cluster, and rewrites its figures in docs/scale.md.

    Runs every part unless some are named. Fails on a wrong result or a missed target.
    """
    names = parts or tuple(PARTS)
    if "PILLION_SANDBOX" not in os.environ:
        enter_sandbox(not {"fleet", "queries", "broker"}.issuperset(names))
    targets = []
    for name in names:
        part, start = PARTS[name], time.monotonic()
        # Each of the cluster's programs prints the end of its log as it stops.
        logs = io.StringIO()
        try:
            with contextlib.redirect_stdout(logs):
                result = part.measure(quick)
        except Exception:
            click.echo(logs.getvalue(), err=True)
            raise
        blocks = part.blocks(result)
        seconds = f"({time.monotonic() - start:.0f} s)\n"
        click.echo("\n\n".join([f"# {name}", *blocks.values(), seconds]))
        targets += part.targets(result)
        if not quick:
            report.publish(f"cluster-{name}", result, blocks)
    sys.exit(not all(target.is_met for target in targets))


main()
