"""Gives the user's program a terminal of its own, so that only the person can answer a question.

On a shared terminal the program could read the answer, type one, or write over the question. Here
its keys and its output pass through this process, and neither does while a question is shown.
"""

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import termios
import tty
from typing import Any

from pillion_cli.local.keyboard import Keyboard
from pillion_cli.local.prompt import Prompt
from pillion_cli.local.questions import Questions

# Past this much output during a question, the program waits for the answer too.
MAX_HELD_OUTPUT_BYTES = 1 << 20
_TICK_SECONDS = 0.1


class Attended:
    """Owns the program's pseudo-terminal, and what is on its way into it or out of it."""

    def __init__(self, keyboard: Keyboard, asked: Questions) -> None:
        self._keyboard = keyboard
        self._questions = asked
        self._prompt = Prompt(keyboard, asked)
        self._outer, self._inner = os.openpty()
        os.set_blocking(self._outer, False)
        termios.tcsetattr(self._inner, termios.TCSANOW, keyboard.usual)
        self._keys = self._output = b""
        # With other input, the keys may be for another program of the pipeline.
        self._takes_keys = os.isatty(0)
        self._has_terminal = True
        # Whether the terminal adds carriage returns. None while it does not pass keys on.
        self._translates: bool | None = None
        self._resize()

    def options(self) -> dict[str, Any]:
        """For `Popen`. A redirected stream stays as it is."""
        names = enumerate(("stdin", "stdout", "stderr"))
        streams = {name: self._inner for number, name in names if os.isatty(number)}
        return {**streams, "start_new_session": True, "preexec_fn": self._take_control}

    def wait(self, child: subprocess.Popen[bytes]) -> int:
        """Passes keys and output, and asks the questions, until the program ends."""
        signal.signal(signal.SIGWINCH, lambda *_: self._resize())
        try:
            while not self._has_ended(child):
                self._step(child)
            self._questions.close()
            self._prompt.refresh()
            while self._read_output():
                pass
            self._keyboard.write(self._output)
        finally:
            self._keyboard.restore()
        return child.returncode

    def _take_control(self) -> None:
        fcntl.ioctl(self._inner, termios.TIOCSCTTY, 0)

    def _step(self, child: subprocess.Popen[bytes]) -> None:
        self._prompt.refresh()
        if is_asking := self._prompt.is_showing:
            self._translates = None
        else:
            self._follow_mode()
            self._keyboard.write(self._output)
            self._output = b""
        sources: list[Any] = [] if self._questions.has_ended else [self._questions]
        if len(self._output) < MAX_HELD_OUTPUT_BYTES:
            sources.append(self._outer)
        if self._has_terminal and (is_asking or (self._takes_keys and not self._keys)):
            sources.append(self._keyboard)
        sinks = [self._outer] if self._keys else []
        readable, writable, _ = select.select(sources, sinks, [], _TICK_SECONDS)
        if self._questions in readable:
            self._questions.receive()
        if self._outer in readable:
            self._read_output()
        if writable:
            with contextlib.suppress(BlockingIOError):
                self._keys = self._keys[os.write(self._outer, self._keys) :]
        if self._keyboard in readable:
            self._on_keys(child, self._keyboard.read())

    def _on_keys(self, child: subprocess.Popen[bytes], typed: bytes | None) -> None:
        mode = termios.tcgetattr(self._inner)
        if typed is None:
            self._has_terminal = False
            self._questions.close()
        elif self._prompt.is_showing:
            self._prompt.take(typed)
        elif mode[tty.LFLAG] & termios.ISIG and typed == mode[tty.CC][termios.VSUSP]:
            # The kernel ignores Ctrl-Z in a session that has no shell.
            os.killpg(child.pid, signal.SIGSTOP)
        else:
            self._keys += typed

    def _follow_mode(self) -> None:
        """The proxy's log needs carriage returns, but a full-screen program must get none."""
        translates = bool(termios.tcgetattr(self._inner)[tty.OFLAG] & termios.OPOST)
        if self._takes_keys and translates != self._translates:
            self._translates = translates
            self._keyboard.pass_keys_on(translates_output=translates)

    def _read_output(self) -> bool:
        with contextlib.suppress(OSError):
            data = os.read(self._outer, 64 << 10)
            self._output += data
            return bool(data) and len(self._output) < 2 * MAX_HELD_OUTPUT_BYTES
        return False

    def _has_ended(self, child: subprocess.Popen[bytes]) -> bool:
        """If the program has stopped, this job stops too, and both go on after `fg`."""
        # A signal that is passed on makes Popen collect the status itself.
        with contextlib.suppress(ChildProcessError):
            found, status = os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED)
            if found and os.WIFSTOPPED(status):
                self._keyboard.restore()
                os.killpg(os.getpgrp(), signal.SIGTSTP)
                self._translates = None
                self._resize()
                os.killpg(child.pid, signal.SIGCONT)
            elif found:
                child.returncode = os.waitstatus_to_exitcode(status)
        return child.returncode is not None

    def _resize(self) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetwinsize(self._outer, termios.tcgetwinsize(self._keyboard.fileno()))
