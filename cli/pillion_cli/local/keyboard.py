"""The person's own terminal, and the modes that `pillion run` puts it in."""

import contextlib
import os
import termios
import tty
from typing import Any


class Keyboard:
    """Owns the controlling terminal's descriptor, and the settings to give back to the shell."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.usual = termios.tcgetattr(descriptor)

    @classmethod
    def find(cls) -> "Keyboard | None":
        """None if there is no terminal, or this job is in its background."""
        try:
            descriptor = os.open(os.ctermid(), os.O_RDWR)
        except OSError:
            return None
        with contextlib.suppress(OSError, termios.error):
            if os.tcgetpgrp(descriptor) == os.getpgrp():
                return cls(descriptor)
        os.close(descriptor)
        return None

    def fileno(self) -> int:
        return self._descriptor

    def read(self) -> bytes | None:
        """What was typed. Nothing is Ctrl-D, and None means that the terminal has gone."""
        with contextlib.suppress(OSError, termios.error):
            typed = os.read(self._descriptor, 4096)
            termios.tcgetattr(self._descriptor)
            return typed
        return None

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(self._descriptor, data) :]

    def pass_keys_on(self, *, translates_output: bool) -> None:
        """Every key can be read as it is typed, and the terminal acts on none."""
        mode = self._copy()
        mode[tty.IFLAG] &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR | termios.IXON)
        mode[tty.LFLAG] &= ~(termios.ICANON | termios.ECHO | termios.ISIG | termios.IEXTEN)
        mode[tty.CC][termios.VMIN], mode[tty.CC][termios.VTIME] = 1, 0
        if not translates_output:
            mode[tty.OFLAG] &= ~termios.OPOST
        self._set(mode, termios.TCSANOW)

    def read_lines(self) -> None:
        """Whole lines can be read, and what was typed so far is dropped."""
        mode = self._copy()
        mode[tty.IFLAG] |= termios.ICRNL
        mode[tty.OFLAG] |= termios.OPOST | termios.ONLCR
        mode[tty.LFLAG] |= termios.ICANON | termios.ECHO | termios.ISIG
        self._set(mode, termios.TCSAFLUSH)

    def restore(self) -> None:
        self._set(self.usual, termios.TCSANOW)

    def _copy(self) -> list[Any]:
        return [*self.usual[: tty.CC], [*self.usual[tty.CC]]]

    def _set(self, mode: list[Any], when: int) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(self._descriptor, when, mode)
