"""Tables and JSON. Every cell is escaped, and click drops colour when stdout is no terminal."""

import json
from collections.abc import Sequence

import click

from pillion_core.text import visible


def print_json(value: object) -> None:
    # ASCII only, so that no server's text can act on the terminal.
    click.echo(json.dumps(value, indent=2))


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], indent: str = ""
) -> None:
    """Columns as kubectl prints them: one line for each row, so that grep and awk work."""
    cells = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(headings))]
    for number, row in enumerate(cells):
        line = "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.secho(indent + line.rstrip(), bold=number == 0 or None)


def _cell(value: object) -> str:
    return "-" if value in (None, "") else visible(str(value), limit=300)
