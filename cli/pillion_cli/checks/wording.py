"""Turns other parts' error messages into notes, and suggests the name that was meant."""

import difflib
import re
from collections.abc import Collection

from pillion_cli.checks.findings import Note, Result, some

_PATH = r"[A-Za-z]\w*(?:\.[\w-]+|\[[^\]]+\])*"
_LEADING_PATH = re.compile(rf"({_PATH}): ")


def note(result: Result, text: str, usual_fix: str) -> Note:
    """Pillion's errors end with their fix, after a semicolon, if they have one."""
    cause, _, fix = text.rpartition("; ")
    return Note(result, cause, fix) if cause else Note(result, text, usual_fix)


def field_and_rest(text: str) -> tuple[str | None, str]:
    """Takes apart a message that starts with a field's path."""
    found = _LEADING_PATH.match(text)
    return (found[1], text[found.end() :]) if found else (None, text)


def problems(text: str) -> list[str]:
    """The parts of a message on several invalid fields."""
    return re.split(rf"; (?={_PATH}: )", text)


def nearest(name: str, among: Collection[str], cutoff: float = 0.75) -> str | None:
    """The name of which this one may be a misspelling."""
    folded = {each.lower(): each for each in among}
    swapped = (each for each in folded if sorted(each) == sorted(name.lower()))
    close = difflib.get_close_matches(name.lower()[:253], folded, 1, cutoff) or [*swapped]
    return folded[close[0]] if close else None


def choose(name: str, among: Collection[str], otherwise: str) -> str:
    """The fix for a name that is none of these."""
    if meant := nearest(name, among):
        return f'write "{meant}", or {otherwise}'
    return f"{otherwise} (there is: {some(among)})" if among else otherwise
