"""Prose, tables and JSON. Text is escaped, and click drops colour when stdout is no terminal."""

import json
from collections.abc import Sequence

import click

from pillion_core.text import visible

# Python calls these unprintable, but ordinary text has them: layout, other spaces and joiners.
_PROSE = "\n\t\u00a0\u00ad\u2002\u2003\u2009\u200c\u200d\u202f\u3000"


def print_prose(text: str, err: bool = False) -> None:
    click.echo(visible(text.replace("\r\n", "\n"), keep=_PROSE), err=err)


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
