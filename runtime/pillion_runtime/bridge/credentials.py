"""Finds the credentials among a server's variables and arguments, and keeps them in the bridge.

Replacing an ordinary value would damage results, so a message loses only what is declared to be a
credential or looks like one. The log is only read by people, so it loses every doubtful value.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from pillion_core import credentials
from pillion_core.config import ServerConfig
from pillion_core.mcp.redaction import Redactor
from pillion_core.mcp.wire import Message
from pillion_runtime.bridge.settings import Program

# Variables have these short forms, which core's rule for headers does not know.
_PASSWORD_NAME = re.compile(r"(?:^|[_-])(?:pass|passphrase|pwd)$", re.IGNORECASE)
_NAMED_ARGUMENT = re.compile(r"([\w-]+)(?:=|: ?(?!//))(.+)", re.DOTALL)
# A shorter line of a key file may be ordinary text.
_LONG_LINE = 16
_NO_SERVER = ServerConfig("bridge")


class Credentials:
    """Owns what must be taken out of the server's messages and of the log."""

    def __init__(self, program: Program) -> None:
        known = set(_in_arguments(program.command))
        for name, value in program.own.items():
            known.update(_in_setting(name, value, is_declared=name in program.secret_names))
        doubtful = {
            *(line for value in program.own.values() for line in value.splitlines()),
            *(word for word in program.command[1:] if _is_credential("", word)),
        }
        self._in_messages = _redactor(known)
        self._in_log = _redactor(known | {text for text in doubtful if not _is_path(text)})

    def remove_from(self, messages: list[Message], line: bytes) -> None:
        self._in_messages.messages(messages, line)

    def in_log(self, text: str) -> str:
        return self._in_log.text(text)


def _redactor(secrets: set[str]) -> Redactor:
    redactor = Redactor()
    # Variables and arguments need not be UTF-8, and servers show such bytes as U+FFFD.
    texts = {re.sub("[\ud800-\udfff]", "\ufffd", secret.strip()) for secret in secrets}
    redactor.learn("bridge", texts)
    return redactor


def _in_arguments(words: tuple[str, ...]) -> Iterator[str]:
    """As in `--token VALUE`, `--token=VALUE`, `TOKEN=VALUE` and `Authorization: VALUE`."""
    for before, word in itertools.pairwise(words):
        name, value = before.lstrip("-") if before.startswith("-") else "", word
        if _is_credential(name, "") and not word.startswith("-"):
            yield from _in_setting(name, value, is_declared=True)
        while named := _NAMED_ARGUMENT.fullmatch(value):
            name, value = named.groups()
            if _is_credential(name, ""):
                yield from _in_setting(name, value, is_declared=True)
                break
        yield from _in_url(value)


def _in_setting(name: str, value: str, *, is_declared: bool = False) -> Iterator[str]:
    yield from _in_url(value)
    if is_declared or _is_credential(name, value):
        server = ServerConfig("bridge", secret_headers=("value",))
        yield from credentials.secrets(server, {"value": value.strip()})
        yield from (line for line in value.splitlines() if len(line.strip()) >= _LONG_LINE)
    # Some servers take their headers, or a service account, as JSON in one variable.
    if value.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            for key, item in json.loads(value).items():
                yield from _in_setting(key, item if isinstance(item, str) else json.dumps(item))


def _in_url(value: str) -> Iterator[str]:
    if "://" in value:
        with contextlib.suppress(ValueError):
            password = urlsplit(value.strip()).password or ""
            yield from (password, unquote(password))
            yield from credentials.secrets(ServerConfig("bridge", url=value.strip()), {})


def _is_credential(name: str, value: str) -> bool:
    # A folder's name may look random, but it is needed in results.
    shown = "" if _is_path(value) else value
    return bool(_PASSWORD_NAME.search(name)) or credentials.is_credential(_NO_SERVER, name, shown)


def _is_path(value: str) -> bool:
    return value.startswith(("/", "./", "../", "~/"))
