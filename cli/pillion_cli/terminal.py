"""Prose, tables and JSON. Text is escaped, and click drops colour when stdout is no terminal."""

import json
from collections.abc import Sequence

import click

from pillion_core.text import visible

# Python calls these unprintable, but ordinary text has them: layout, other spaces and joiners.
PROSE = "\n\t\u00a0\u00ad\u2002\u2003\u2009\u200c\u200d\u202f\u3000"


def print_prose(text: str, err: bool = False) -> None:
    click.echo(visible(text.replace("\r\n", "\n"), keep=PROSE), err=err)


def print_json(value: object) -> None:
    # ASCII only, so that no server's text can act on the terminal.
    click.echo(json.dumps(value, indent=2))


class Table:
    """Columns as kubectl prints them: one line for each row, so that grep and awk work."""

    def __init__(self, headings: Sequence[str], indent: str = "") -> None:
        self._headings: Sequence[str] | None = headings
        self._widths, self._indent = list(map(len, headings)), indent

    def print(self, rows: Sequence[Sequence[object]]) -> None:
        """The headings come before the first rows. Later rows may widen the columns."""
        cells = [[_cell(value) for value in row] for row in rows]
        for row in cells:
            self._widths = list(map(max, self._widths, map(len, row)))
        if self._headings:
            click.secho(self._line(self._headings), bold=True)
            self._headings = None
        for row in cells:
            click.echo(self._line(row))

    def _line(self, row: Sequence[str]) -> str:
        padded = (cell.ljust(width) for cell, width in zip(row, self._widths, strict=True))
        return self._indent + "   ".join(padded).rstrip()


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], indent: str = ""
) -> None:
    Table(headings, indent).print(rows)


def _cell(value: object) -> str:
    return "-" if value in (None, "") else visible(str(value), limit=300)
