"""Login links. One names a user and a server, and lets nobody do anything but sign in as that user.

It is sealed, so it needs no record, reveals no name, and cannot be made for anyone else.
"""

import time
from typing import Self, TypeVar

import msgspec

from pillion_controller.broker.logins import sealing
from pillion_controller.broker.logins.sealing import KeySource
from pillion_controller.broker.servers import Server
from pillion_kube.resources.kinds import Key
from pillion_kube.resources.tool_approval import UserName

LINK_SECONDS = 1800
LINK_PATH = "/login"


class Link(msgspec.Struct, frozen=True, array_like=True):
    """Who may log in to what."""

    server: Key
    server_uid: str
    issuer: str
    subject: str

    @classmethod
    def to(cls, server: Server, user: UserName) -> Self:
        return cls(server.server.key, server.server.metadata.uid, user.issuer, user.subject)


_Value = TypeVar("_Value", bound=msgspec.Struct)


class Links:
    """Seals the values that pass through a browser. Each opens only as its own type, for a time."""

    def __init__(self, keys: KeySource, base_url: str) -> None:
        self._keys, self.base_url = keys, base_url

    def url(self, link: Link) -> str:
        return f"{self.base_url}{LINK_PATH}/{self.seal(link, LINK_SECONDS)}"

    def seal(self, value: msgspec.Struct, seconds: float) -> str:
        content = msgspec.json.encode((int(time.time() + seconds), value))
        return sealing.seal(self._keys.key, type(value).__name__, content)

    def unseal(self, text: str, kind: type[_Value]) -> _Value | None:
        if (content := sealing.unseal(self._keys.key, kind.__name__, text)) is None:
            return None
        expires_at, value = msgspec.json.decode(content)
        return msgspec.convert(value, kind) if time.time() < expires_at else None
