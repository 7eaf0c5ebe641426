"""`python -m pillion_cli`."""

from pillion_cli.main import main

main(prog_name="pillion")
