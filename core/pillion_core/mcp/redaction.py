"""Takes credentials out of a server's messages, and leaves every other byte as it was.

A credential is found as it stands and under JSON's escapes, also in JSON that is nested in a
string. One that the server has encoded in another way, such as base64, cannot be recognised.
"""

import json
import re
from collections import deque
from collections.abc import Collection
from functools import cached_property

from msgspec import Raw

from pillion_core.mcp.wire import Fields, Message

MARK = "[redacted]"
# Anything shorter cannot be told from ordinary words.
MIN_LENGTH = 6
# A server may still echo a credential that was replaced a moment ago.
_GENERATIONS = 3
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+', re.DOTALL)
_PIECE = re.compile(r"(\\*)([^\\]?)")


class Redactor:
    """Owns the secrets to look for, by the name of the server that was sent them."""

    def __init__(self) -> None:
        self._by_server: dict[str, deque[frozenset[str]]] = {}
        self._finder: _Finder | None = None

    def learn(self, server: str, secrets: Collection[str]) -> None:
        latest = frozenset(secret for secret in secrets if len(secret) >= MIN_LENGTH)
        generations = self._by_server.setdefault(server, deque(maxlen=_GENERATIONS))
        if latest and (not generations or generations[-1] != latest):
            generations.append(latest)
            known = (secrets for each in self._by_server.values() for secrets in each)
            self._finder = _Finder(frozenset[str]().union(*known))

    def text(self, text: str) -> str:
        return self._finder.in_text(text) if self._finder else text

    def messages(self, messages: list[Message], data: bytes) -> None:
        """Cleans the messages that were parsed from `data`, in place."""
        finder = self._finder
        if finder is None or not finder.may_be_in(data):
            return
        for message in messages:
            message.method = message.method and finder.in_text(message.method)
            message.params = finder.in_fields(message.params)
            message.result = finder.in_fields(message.result)
            message.error = finder.in_fields(message.error)


class _Finder:
    """Replaces one fixed set of secrets. Nearly all messages need only its quick first look."""

    def __init__(self, secrets: Collection[str]) -> None:
        self._secrets = sorted(secrets, key=len, reverse=True)
        # A secret that contains another needs no search of its own.
        self._needles = [
            secret.encode()
            for secret in secrets
            if not any(other != secret and other in secret for other in secrets)
        ]

    def may_be_in(self, data: bytes) -> bool:
        for needle in self._needles:
            if needle in data:
                return True
        return b"\\" in data and self._escaped_character.search(data) is not None

    def in_text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MARK)
        if "\\" in text and self._escaped_character.search(text.encode(errors="replace")):
            return self._escaped_secret.sub(MARK, text)
        return text

    def in_fields(self, fields: Fields | None) -> Fields | None:
        if fields is None:
            return None
        return {
            self.in_text(key): Raw(_STRING_OR_NUMBER.sub(self._in_token, value))
            for key, value in fields.items()
        }

    def _in_token(self, match: re.Match[bytes]) -> bytes:
        token = match[0]
        if not self.may_be_in(token):
            return token
        source = token.decode(errors="replace")
        text = json.loads(source, strict=False) if source[0] == '"' else source
        cleaned = self.in_text(text)
        return token if cleaned == text else json.dumps(cleaned).encode()

    @cached_property
    def _escaped_character(self) -> re.Pattern[bytes]:
        escapes = sorted(map(_escapes, set("".join(self._secrets))))
        return re.compile(rf"\\(?:{'|'.join(escapes)})".encode())

    @cached_property
    def _escaped_secret(self) -> re.Pattern[str]:
        return re.compile("|".join(_PIECE.sub(_any_spelling, each) for each in self._secrets))


def _any_spelling(piece: re.Match[str]) -> str:
    """A pattern for a character and the backslashes before it.

    They are taken together, since a pattern that could share a row of backslashes out among
    several characters would try every way of doing so, and never finish.
    """
    count, character = len(piece[1]), piece[2]
    alone = bare = ""
    if character:
        escapes, itself = _escapes(character), re.escape(character)
        alone = rf"(?:\\{{1,8}}(?:{escapes})|{itself})"
        bare = escapes if character in '/"' else f"{escapes}|{itself}"
    if not count:
        return alone
    by_number = rf"(?:\\{{1,8}}u(?i:005c)){{{count}}}{alone}"
    doubled = rf"\\{{{count},{9 * count + 8 * len(character)}}}+(?:{bare})"
    return f"(?:{by_number}|{doubled})"


def _escapes(character: str) -> str:
    """A pattern for what may follow a backslash to stand for the character."""
    units = character.encode("utf-16-be").hex(" ", 2).split()
    short = {"/": "|/", '"': '|"', "\\": r"|\\", "\t": "|t"}.get(character, "")
    return r"\\{1,8}".join(f"u(?i:{unit})" for unit in units) + short
