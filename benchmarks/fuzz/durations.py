"""A duration is refused, or is what a reading of it one character at a time gives."""

import itertools
import math
from fractions import Fraction

from pillion_kube.resources.parts import duration

SEEDS = (b"1h30m", b".5s1.ms", b"0", b"10\xc2\xb5s3ns")
WORDS = (b"ms", b"us", b"ns", b"h", b".", b"0", b"\n", b"-", b"e3", b"\xd9\xa1")
MAX_INPUT = 20
NANOSECONDS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "ms": 10**6, "s": 10**9}
NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9}


def check(data: bytes) -> None:
    text = data.decode(errors="ignore")
    expected = _plainly(text)
    try:
        seconds = duration.seconds(text)
    except ValueError:
        assert expected is None
    else:
        assert expected is not None
        assert math.isclose(seconds, expected / 10**9)


def _plainly(text: str) -> Fraction | None:
    if text == "0":
        return Fraction(0)
    runs = ["".join(run) for _, run in itertools.groupby(text, "0123456789.".__contains__)]
    try:
        pairs = zip(runs[::2], runs[1::2], strict=True)
        parts = [NANOSECONDS[unit] * Fraction(number) for number, unit in pairs]
    except (KeyError, ValueError):
        return None
    return sum(parts, Fraction(0)) if parts else None
