"""Waits briefly for the end of responses that are no longer read, so their sockets are reused."""

import asyncio

from pillion_core.client.http.response import Response

_ROUND_SECONDS = 0.2


class Lingering:
    """Owns each response for one to two rounds. One timer serves all of them."""

    def __init__(self) -> None:
        self._new: list[Response] = []
        self._old: list[Response] = []

    def add(self, response: Response) -> None:
        if response.skip_rest():
            if not (self._new or self._old):
                asyncio.get_running_loop().call_later(_ROUND_SECONDS, self._next_round)
            self._new.append(response)

    def _next_round(self) -> None:
        for response in self._old:
            response.close()
        self._old, self._new = self._new, []
        if self._old:
            asyncio.get_running_loop().call_later(_ROUND_SECONDS, self._next_round)
