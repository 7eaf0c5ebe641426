"""Serves legacy clients, which open a session with `initialize`."""

import asyncio
import time

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_runtime.bridge.endpoints.reply import Reply
from pillion_runtime.bridge.endpoints.session import Session, Sessions
from pillion_runtime.proxy.http.exchange import Http, HttpError
from pillion_runtime.proxy.http.stream import Stream

SESSION_HEADER = b"mcp-session-id"
MAX_HANDSHAKE_BYTES = 64 << 10
# A hang-up is no cancellation in this era, but nobody can get the answer any more.
ORPHAN_SECONDS = 600.0
_LAST_WITH_BATCHES = "2025-03-26"


class LegacyEndpoint:
    """Turns HTTP requests into their sessions' messages."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def get(self, http: Http) -> None:
        session = self._session_of(http)
        if session.stream.is_open:
            # The client has reconnected, so it no longer reads the earlier stream.
            session.stream.end()
            session.stream = Stream()
        stream = session.stream
        with _Using(session):
            await stream.serve(http)
        if session.stream is stream:
            session.stream = Stream()

    async def delete(self, http: Http) -> None:
        self._session_of(http).end()
        await http.respond(200)

    async def post(self, http: Http, body: Message | list[Message]) -> None:
        if isinstance(body, Message) and body.method == "initialize" and body.id:
            await self._initialize(http, body)
            return
        session = self._session_of(http)
        if isinstance(body, list) and session.version > _LAST_WITH_BATCHES:
            raise wire.Malformed(f"Protocol version {session.version} has no batches")
        with _Using(session):
            requests = []
            for message in body if isinstance(body, list) else (body,):
                if message.method is not None and message.id:
                    requests.append(message)
                else:
                    session.take(message)
            if requests:
                await _answer(http, session, requests, is_batch=isinstance(body, list))
            else:
                await http.respond(202)

    async def _initialize(self, http: Http, message: Message) -> None:
        if http.size > MAX_HANDSHAKE_BYTES:
            raise HttpError(413, f"A handshake may have {MAX_HANDSHAKE_BYTES >> 10} KiB")
        session = self._sessions.add(message.params or {})
        reply = Reply(http, ((SESSION_HEADER, session.id.encode()),))
        # A client that leaves now never learns the session's id, so it could not end it.
        reply.on_gone = session.end
        with _Using(session):
            try:
                hello = await session.open()
            except RpcError as error:
                session.end()
                await reply.finish(wire.response(message.id, error), error.status)
            else:
                await reply.finish(wire.response(message.id, hello))

    def _session_of(self, http: Http) -> Session:
        if (identifier := http.header(SESSION_HEADER)) is None:
            raise HttpError(400, "Mcp-Session-Id is missing; start a session with initialize")
        return self._sessions.find(identifier)


class _Using:
    """Keeps a session from counting as idle."""

    __slots__ = ("_session",)

    def __init__(self, session: Session) -> None:
        self._session = session

    def __enter__(self) -> None:
        self._session.requests += 1

    def __exit__(self, *_: object) -> None:
        self._session.requests -= 1
        self._session.used_at = time.monotonic()


async def _answer(http: Http, session: Session, requests: list[Message], is_batch: bool) -> None:
    """Answers the requests of one POST, nearly always one, in order."""
    reply, responses, status, size = Reply(http), [], 200, 0
    timers: list[asyncio.TimerHandle] = []

    def orphan() -> None:
        loop = asyncio.get_running_loop()
        for each in requests:
            timers.append(loop.call_later(ORPHAN_SECONDS, session.cancel, bytes(each.id)))

    reply.on_gone = orphan
    for message in requests:
        outcome: Fields | RpcError | None
        try:
            if size > wire.MAX_MESSAGE_BYTES:
                raise wire.Malformed("The batch's answers are too large together")
            outcome = await session.request(message, reply)
        except RpcError as error:
            outcome, status = error, 200 if is_batch else error.status
        if outcome is not None:
            responses.append(wire.response(message.id, outcome))
            size += len(responses[-1])
    for timer in timers:
        timer.cancel()
    if not responses:
        await reply.finish(None)
    else:
        await reply.finish(b"[%b]" % b",".join(responses) if is_batch else responses[0], status)
