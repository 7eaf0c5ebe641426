"""A call's arguments as a person sees them before deciding: whole, and with nothing hidden.

Both functions take valid JSON text and return JSON text of the same value. Neither decodes it, so
numbers keep their digits and keys their order.
"""

import re

import msgspec

# In JSON text these characters occur only inside strings, where an escape means the same.
_NOT_ASCII = re.compile(r"[^\x00-\x7e]")
# Python calls these printable, but they draw nothing: fillers, variation selectors and blanks.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U00016fe4\U0001d159\U000e0100-\U000e01ef]"
)


def escaped(arguments: str) -> str:
    """Writes each invisible, control or direction-changing character as a `\\u` escape."""
    return _NOT_ASCII.sub(_escape_if_hidden, arguments)


def indented(arguments: str) -> str:
    """Escaped, with a line for each value. Text that is not JSON raises ValueError."""
    try:
        return msgspec.json.format(escaped(arguments), indent=2)
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("the arguments are not JSON") from None


def _escape_if_hidden(match: re.Match[str]) -> str:
    char = match[0]
    if char.isprintable() and not _BLANK.match(char):
        return char
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)
