"""`python -m pillion_runtime.runner`, which pod specs run."""

from pillion_runtime.runner.command import command

command()
