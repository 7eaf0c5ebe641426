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


def in_sandbox(name: str, quick: bool) -> bool:
    """Runs a part where it can start one cluster, and reach nothing else."""
    command = ["scripts/sandbox", sys.executable, "-m", "benchmarks.cluster", name]
    return subprocess.run(command + ["--quick"] * quick).returncode == 0


def measure(name: str, quick: bool) -> bool:
    """Whether the part's targets are met."""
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
    click.echo(
        "\n\n".join([f"# {name}", *blocks.values(), f"({time.monotonic() - start:.0f} s)\n"])
    )
    if not quick:
        report.publish(f"cluster-{name}", result, blocks)
    return all(target.is_met for target in part.targets(result))


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--quick", is_flag=True, help="Short, rough runs that leave the docs alone.")
def main(parts: tuple[str, ...], quick: bool) -> None:
    """Measures Pillion in a throwaway cluster, and rewrites its figures in docs/scale.md.

    Runs every part unless some are named. Fails on a wrong result or a missed target.
    """
    names = parts or tuple(PARTS)
    if "PILLION_SANDBOX" in os.environ:
        sys.exit(not measure(names[0], quick))
    os.chdir(ROOT)
    os.environ["PATH"] = f"{ROOT}/.tools/conda/bin{os.pathsep}{os.environ['PATH']}"
    needs_images = not {"fleet", "queries", "broker"}.issuperset(names)
    if needs_images and subprocess.run("scripts/build-test-images", stdout=sys.stderr).returncode:
        raise click.ClickException("the images did not build")
    missed = [name for name in names if not in_sandbox(name, quick)]
    sys.exit(bool(missed))


main()
