"""Puts the proxy's questions to the person at the terminal, one at a time."""

import re
import time

from pillion_cli.local import questions
from pillion_cli.local.keyboard import Keyboard
from pillion_cli.local.questions import Questions

# Keys that come sooner after a call appears were meant for the program, or for the call before.
SETTLE_SECONDS = 0.7
# The program may have left the terminal inside an escape sequence, with hidden text, with another
# character set or without line wrap. Any of these could keep the person from reading the call.
_RESET = "\x18\x1b[0m\x1b(B\x0f\x1b[?7h"
_YES = re.compile(r"y|yes", re.IGNORECASE)
_NO = re.compile(r"(?:no?(?:[\s,:.]+(.*))?)?", re.IGNORECASE)


class Prompt:
    """Owns the question that is on the screen."""

    def __init__(self, keyboard: Keyboard, asked: Questions) -> None:
        self._keyboard = keyboard
        self._questions = asked
        self._shown: str | None = None
        # When the answer is asked for. None once it has been.
        self._ask_at: float | None = None

    @property
    def is_showing(self) -> bool:
        return self._shown is not None

    def refresh(self) -> None:
        """Takes down a question that has ended, and shows the next."""
        if self._shown and self._shown not in self._questions.open:
            self._say("\nToo late: the call has timed out or was cancelled.\n")
            self._shown = None
        if self._shown is None and self._questions.open:
            self._shown, request = next(iter(self._questions.open.items()))
            self._keyboard.read_lines()
            self._say(f"{_RESET}\n{questions.describe(request)}\n")
            self._ask_at = time.monotonic() + SETTLE_SECONDS
        if self._shown and self._ask_at is not None and time.monotonic() >= self._ask_at:
            self._ask(self._shown)

    def take(self, typed: bytes) -> None:
        """Acts on a line. Ctrl-D gives an empty one, which denies."""
        if self._shown not in self._questions.open or self._ask_at is not None:
            return
        line = typed.decode(errors="replace").strip()
        if _YES.fullmatch(line):
            self._questions.answer(self._shown, True)
            self._say("Approved.\n")
        elif denial := _NO.fullmatch(line):
            self._questions.answer(self._shown, False, denial[1] or "")
            self._say("Denied.\n")
        else:
            self._ask(self._shown)
            return
        self._shown = None

    def _ask(self, shown: str) -> None:
        self._ask_at = None
        self._keyboard.read_lines()
        title = questions.title(self._questions.open[shown])
        self._say(f"Approve {title}? [y, or n and a reason] ")

    def _say(self, text: str) -> None:
        self._keyboard.write(text.encode())
