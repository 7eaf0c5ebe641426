"""However an agent's HTTP is cut into chunks, the sidecar reads the same requests, in order."""

import asyncio

from benchmarks.fuzz.inputs import pieces
from pillion_core.memory import Budget
from pillion_runtime.proxy.http.exchange import Gone, Http, HttpError
from pillion_runtime.proxy.http.sockets import AgentSocket

SEEDS = (
    b"POST /mcp?a=1 HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}GET /s%20 HTTP/1.1\r\n\r\n",
    b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;x=y\r\na\r\n0\r\nLate: 1\r\n\r\n"
    b"GET / HTTP/1.0\r\nA: 1\r\na:  2 \r\n\r\nGET /never HTTP/1.1\r\n\r\n",
)
WORDS = (
    *(b"\r\n", b"\n", b"Content-Length: 1\r\n", b"Transfer-Encoding: chunked\r\n", b"http://a"),
    *(b"Connection: close\r\n", b"Connection: upgrade\r\nUpgrade: h2c\r\n", b"CONNECT", b"%ff"),
    *(b"Empty:\r\n", b"\r\n folded"),
)
MAX_INPUT = 500
LOOP = asyncio.new_event_loop()


class _Ends(asyncio.Transport):
    """Stands on both sides of a socket: it is the wire, and it answers each request."""

    def __init__(self) -> None:
        super().__init__()
        self.budget = Budget()
        self.requests: list[object] = []
        self.written = b""
        self.tasks: list[asyncio.Task[None]] = []
        self._is_closed = False

    def add(self, *_: object) -> None: ...

    forget = pause_reading = resume_reading = set_write_buffer_limits = add

    def write(self, data: bytes) -> None:
        self.written += data

    def close(self) -> None:
        self._is_closed = True

    def is_closing(self) -> bool:
        return self._is_closed

    def answer(self, http: Http, _: AgentSocket) -> None:
        self.tasks.append(LOOP.create_task(self._answer(http)))

    async def _answer(self, http: Http) -> None:
        http.headers.pop(b"expect", None)
        try:
            body = await http.body()
        except (Gone, HttpError):
            return
        self.requests.append((http.method, http.path, http.query, http.headers, body))
        await http.respond(200, headers=[(b"number", b"%d" % len(self.requests))])


async def _read(chunks: list[bytes]) -> list[object]:
    ends = _Ends()
    socket = AgentSocket(ends)
    socket.connection_made(ends)
    for chunk in chunks:
        if not ends.is_closing():
            socket.data_received(chunk)
        seen = None
        while seen != (seen := (len(ends.tasks), len(ends.requests))):
            await asyncio.sleep(0)
    socket.connection_lost(None)
    await asyncio.gather(*ends.tasks)
    answers = [head for head in ends.written.split(b"HTTP/1.1 ")[1:] if head.startswith(b"200")]
    assert len(answers) == len(ends.requests)
    assert all(b"number: %d\r" % at in head for at, head in enumerate(answers, 1))
    assert not any(b"connection: close" in head for head in answers[:-1])
    return ends.requests


def check(data: bytes) -> None:
    whole = LOOP.run_until_complete(_read([data]))
    assert LOOP.run_until_complete(_read([*pieces(data, data[-5:])])) == whole
