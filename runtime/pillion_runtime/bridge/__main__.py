"""`python -m pillion_runtime.bridge`, which is the same as `pillion bridge`."""

from pillion_runtime.bridge.command import command

command()
