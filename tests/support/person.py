"""A person who answers a real proxy's requests for approval, on the socket of `pillion run`."""

import select

from pillion_cli.local.questions import Questions
from tests.support.waiting import eventually


class Person(Questions):
    @property
    def flag(self):
        return f"--approval-socket={self.proxy_end.fileno()}"

    @property
    def options(self):
        """For the proxy's Process."""
        return {"pass_fds": [self.proxy_end.fileno()]}

    def waiting(self):
        """The open requests, by name."""
        while not self.has_ended and select.select([self], [], [], 0)[0]:
            self.receive()
        return self.open

    async def asked(self, count=1):
        """Waits for exactly that many open requests, and returns the newest one's name."""
        await eventually(lambda: len(self.waiting()) == count, f"{count} open requests")
        return [None, *self.open][-1]

    async def approve(self):
        self.answer(await self.asked(), True)

    async def deny(self, reason=""):
        self.answer(await self.asked(), False, reason)
