"""Keeps the server's credentials out of the log."""

from pillion_runtime.bridge.settings import Program


class Credentials:
    """Owns the values of the server's variables."""

    def __init__(self, program: Program) -> None:
        lines = {line for value in program.own.values() for line in value.splitlines()}
        self._values = sorted((line for line in lines if len(line) >= 6), key=len, reverse=True)

    def in_log(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, "[redacted]")
        return text
