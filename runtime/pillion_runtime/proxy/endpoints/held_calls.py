"""Lets a modern client answer what is asked in the middle of its call, as legacy servers do.

Such a client takes no requests. So the call runs on apart from the request that made it, and that
request is answered with `input_required` and a random `requestState`. The client repeats its
request with the answers, and is joined to the same call. The server gets the call once.
"""

import asyncio
import itertools
import math
import secrets
import time

from msgspec import Raw

from pillion_core.background import spawn
from pillion_core.client.request import NOBODY, Peer
from pillion_core.mcp import protocol, revisions, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_core.memory import FREE_BYTES
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls import unrouted
from pillion_runtime.proxy.http.sockets import STALL_SECONDS
from pillion_runtime.proxy.methods import dispatch
from pillion_runtime.proxy.methods.dispatch import Result
from pillion_runtime.proxy.servers.registry import ServerRegistry

MAX_WAITING = 128
WAIT_SECONDS = 600.0
_STATE_PREFIX = "pillion.held."
_NOT_WAITING = (
    "No call waits for this requestState: it was used, has expired, or belongs to another request. "
    "The call was not sent again."
)
_SUBJECT = ("name", "uri", "arguments")


class HeldCall(Peer):
    """Owns a running call and its open questions. It speaks through the client's latest request."""

    def __init__(self, registry: ServerRegistry, call: Call) -> None:
        self.timer: asyncio.TimerHandle | None = None
        self.allowance = call.http.allowance
        self._running = registry.sidecar.running
        self._first = call
        self._subject = _subject(call)
        self._reply, call.peer = call.peer, self
        self._progress_token = call.meta.get("progressToken")
        self._keys = itertools.count(1)
        self._questions: dict[str, tuple[object, asyncio.Future[Fields | None]]] = {}
        self._news = asyncio.Event()
        self.work = spawn(dispatch.answer(registry, call))
        self.work.add_done_callback(self._on_done)

    def is_repeated_by(self, call: Call) -> bool:
        """A conversation is one user's, so another user's request never matches."""
        first = self._first
        sender = call.caller.route, call.conversation, call.overrides, call.method
        if sender != (first.caller.route, first.conversation, first.overrides, first.method):
            return False
        subject = _subject(call)
        return subject == self._subject or wire.plain(subject) == wire.plain(self._subject)

    def join(self, call: Call) -> None:
        self._reply, self._progress_token = call.peer, call.meta.get("progressToken")
        answers = wire.read_object(call.params, "inputResponses") or {}
        for key in answers.keys() & self._questions.keys():
            if (answer := wire.read_object(answers, key)) is not None:
                self._questions.pop(key)[1].set_result(answer)

    async def next_questions(self) -> dict[str, object] | None:
        """Waits until there is something to ask, or else until the call has ended."""
        while not (self._questions or self.work.done()):
            self._news.clear()
            await self._news.wait()
        self._reply = NOBODY
        if self.work.done():
            return None
        return {key: question for key, (question, _) in self._questions.items()}

    def end(self) -> None:
        """Cancels the call if it still runs, and tells the server that no answers will come."""
        self.work.cancel()
        self.allowance.release()
        self._reply = NOBODY
        while self._questions:
            _, (_, answered) = self._questions.popitem()
            answered.set_result(None)

    def notify(self, method: str, params: Fields) -> None:
        if method != protocol.PROGRESS:
            self._reply.notify(method, params)
        elif self._progress_token:
            self._reply.notify(method, {**params, "progressToken": self._progress_token})

    async def ask(self, method: str, params: Fields) -> Fields:
        caller = self._first.caller
        is_declared = protocol.CLIENT_METHODS.get(method) in caller.capabilities
        # A proxy that is shutting down would refuse the request that brings the answer.
        if not is_declared or self.work.done() or self._running.is_draining:
            return await super().ask(method, params)
        key, answered = str(next(self._keys)), asyncio.Future[Fields | None]()
        self._questions[key] = revisions.modern_input_request(method, params), answered
        caller.answered_at = math.inf
        self._news.set()
        try:
            answer = await asyncio.shield(answered)
        finally:
            self._questions.pop(key, None)
            caller.answered_at = math.inf if self._questions else time.monotonic()
        if answer is None:
            raise RpcError(wire.INTERNAL_ERROR, "The client did not answer")
        return answer

    async def caught_up(self) -> None:
        await self._reply.caught_up()

    def _on_done(self, _: object) -> None:
        # The call refers to its peer, so this would otherwise be left as a cycle.
        self._first.peer = NOBODY
        self._news.set()


class HeldCalls:
    """Owns the calls that wait for their clients' answers. The oldest gives way to a new one."""

    def __init__(self, registry: ServerRegistry) -> None:
        self._registry = registry
        # By `requestState`, each of which is good for one request.
        self._waiting: dict[str, HeldCall] = {}
        registry.sidecar.running.on_drain.append(self._give_up_all)

    async def answer(self, call: Call) -> Result:
        state = wire.read(call.params, "requestState", str) or ""
        if state.startswith(_STATE_PREFIX):
            held = await self._resume(call, state)
        elif call.caller.takes_requests:
            held = HeldCall(self._registry, call)
        else:
            return await dispatch.answer(self._registry, call)
        try:
            questions = await held.next_questions()
        except asyncio.CancelledError:
            held.end()
            raise
        if questions:
            return {
                "resultType": revisions.INPUT_REQUIRED,
                "inputRequests": questions,
                "requestState": self._keep(held),
            }
        held.allowance.hand_to(call.http.allowance)
        held.end()
        return held.work.result()

    async def _resume(self, call: Call, state: str) -> HeldCall:
        try:
            await self._registry.admit(call)
            held = self._waiting.get(state)
            if held is None or not held.is_repeated_by(call):
                raise RpcError(wire.INVALID_PARAMS, _NOT_WAITING)
        except RpcError as error:
            message = Message(method=call.method, params=call.params)
            unrouted.turned_away(self._registry, call.http, call.caller.route, [message], error)
            raise
        self._take(state).join(call)
        return held

    def _keep(self, held: HeldCall) -> str:
        if len(self._waiting) >= MAX_WAITING:
            self._give_up(next(iter(self._waiting)))
        state, loop = _STATE_PREFIX + secrets.token_urlsafe(24), asyncio.get_running_loop()
        self._waiting[state] = held
        held.timer = loop.call_later(WAIT_SECONDS, self._give_up, state)

        def hurry(_: object) -> None:
            # A large result keeps other large ones waiting, so it is kept only briefly.
            if state in self._waiting and held.allowance.last_size > FREE_BYTES:
                loop.call_later(STALL_SECONDS, self._give_up, state)

        held.work.add_done_callback(hurry)
        return state

    def _take(self, state: str) -> HeldCall:
        held = self._waiting.pop(state)
        assert held.timer
        held.timer.cancel()
        return held

    def _give_up(self, state: str) -> None:
        if state in self._waiting:
            self._take(state).end()

    def _give_up_all(self) -> None:
        for state in [*self._waiting]:
            self._give_up(state)


def _subject(call: Call) -> dict[str, Raw]:
    return {name: call.params[name] for name in _SUBJECT if name in call.params}
