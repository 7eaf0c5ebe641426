"""`python -m benchmarks.fuzz`, which `make fuzz` runs."""

import subprocess
import sys
from pathlib import Path

import click

from benchmarks.environments import python_with
from benchmarks.fuzz import TARGETS
from tests.support.processes import ROOT


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(TARGETS))
@click.option("--seconds", type=click.IntRange(1), default=60, help="For each parser.")
def main(targets: tuple[str, ...], seconds: int) -> None:
    """Fuzzes the parsers with Atheris. The corpus and any failing input stay in .tools/fuzz."""
    python = python_with(Path(__file__).with_name("atheris-requirements.txt"))
    packages = next(python.parents[1].glob("lib/*/site-packages"))
    failed = [
        target
        for target in targets or TARGETS
        if subprocess.call(
            [sys.executable, "-m", "benchmarks.fuzz.engine", packages, target, str(seconds)],
            cwd=ROOT,
        )
    ]
    if failed:
        raise click.ClickException(f"a rule was broken in: {', '.join(failed)}")


main()
