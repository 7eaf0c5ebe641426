"""Runs the user's program as if the shell had started it: its terminal, signals and status."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

import click

if TYPE_CHECKING:
    from pillion_cli.local.attended import Attended

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run(
    command: Sequence[str], environment: Mapping[str, str], attended: "Attended | None" = None
) -> int:
    """Returns its exit status, or minus the signal that ended it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: FrameType | None) -> None:
        if child is None:
            early.append(number)
        elif attended and number in _FROM_KEYBOARD:
            # The program is in a session of its own, which the person's terminal does not signal.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, number)
        # A terminal has signalled the child already, and many programs quit at once on a second.
        elif not (number in _FROM_KEYBOARD and _has_keyboard()):
            child.send_signal(number)

    for number in _PASSED_ON:
        # An ignored signal stays ignored in the child, which `nohup` relies on.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, pass_on)
    options = attended.options() if attended else {}
    try:
        # Descriptors that the shell opened for the program stay open. Python's are not inherited.
        child = subprocess.Popen(command, env=environment, close_fds=False, **options)
    except OSError as error:
        click.echo(f"Error: cannot run {command[0]!r}: {error.strerror}", err=True)
        return 127 if isinstance(error, FileNotFoundError) else 126
    # The child may have been running for a while by now, and so have had a Ctrl-C of its own.
    for received in early:
        pass_on(received, None)
    return attended.wait(child) if attended else child.wait()


def exit_like(status: int) -> NoReturn:
    if status == -signal.SIGINT:
        # A shell leaves a loop only if the program died of this signal, not if it exited.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(status if status >= 0 else 128 - status)


def _has_keyboard() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
