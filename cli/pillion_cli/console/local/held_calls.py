"""The calls that local proxies hold, and what became of the latest ones.

Questions and answers travel on a socket that only this process and the proxy have. So the one way
to decide is the console's page, whose token no agent is given.
"""

import contextlib
import itertools
import secrets
import select
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from pillion_cli.console import views
from pillion_cli.console.source import NotFound
from pillion_cli.local.questions import Questions
from pillion_core import shown_arguments
from pillion_core.broker_api import Request
from pillion_core.errors import PillionError
from pillion_core.text import visible

MAX_ENDED = 50
# The proxy starts its clock a moment before this process hears of the call.
_CLOCK_SLACK = timedelta(seconds=1)


@dataclass(frozen=True)
class _Open:
    """A call that waits, and where its answer goes."""

    detail: views.HeldCallDetail
    asked: Questions
    identifier: str


class HeldCalls:
    """Owns the open and the lately ended calls of all of a console's proxies."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._open: dict[str, _Open] = {}
        self._ended: deque[views.HeldCallDetail] = deque(maxlen=MAX_ENDED)

    @contextlib.contextmanager
    def asked_on(self, asked: Questions, pod_of: Callable[[str], str]) -> Iterator[None]:
        """Takes one proxy's questions. When the block ends, it refuses what it still holds.

        `pod_of` gives the name of the pod that stands for an Agent.
        """
        thread = threading.Thread(target=self._follow, args=(asked, pod_of), daemon=True)
        thread.start()
        try:
            yield
        finally:
            asked.hang_up()
            thread.join()

    def summaries(self) -> tuple[views.HeldCall, ...]:
        return tuple(detail.call for detail in self._details())

    def detail(self, name: str) -> views.HeldCallDetail:
        for detail in self._details():
            if detail.call.name == name:
                return detail
        raise NotFound(f"there is no held call {visible(name)}")

    def decide(self, name: str, decision: views.Decision) -> None:
        with self._lock:
            if (held := self._open.get(name)) and held.detail.call.uid == decision.uid:
                held.asked.answer(held.identifier, decision.verdict == "Approved", decision.reason)
                self._end(name, decision.verdict, decision.reason or None)
                return
        call = self.detail(name).call
        if call.uid != decision.uid:
            raise PillionError(f"{name} is not the call that you were shown; look at it again")
        raise PillionError(f"{name} no longer waits for a decision: it is {call.phase}")

    def _details(self) -> list[views.HeldCallDetail]:
        with self._lock:
            return [*(held.detail for held in self._open.values()), *self._ended]

    def _follow(self, asked: Questions, pod_of: Callable[[str], str]) -> None:
        while not asked.has_ended:
            select.select([asked], [], [])
            with self._lock:
                asked.receive()
                known = {it.identifier: n for n, it in self._open.items() if it.asked is asked}
                for identifier in known.keys() - asked.open.keys():
                    self._withdraw(known[identifier])
                for identifier, request in asked.open.items():
                    if identifier not in known:
                        detail = self._described(request, pod_of(request.agent))
                        self._open[detail.call.name] = _Open(detail, asked, identifier)

    def _described(self, request: Request, pod: str) -> views.HeldCallDetail:
        now = datetime.now(UTC)
        call = views.HeldCall(
            namespace=self._namespace,
            name=f"call-{next(self._numbers)}",
            uid=secrets.token_hex(16),
            phase="Pending",
            pod=pod,
            agent=request.agent or None,
            server=visible(request.server),
            tool=visible(request.tool, limit=256),
            created_at=now.isoformat(),
            deadline=(now + timedelta(seconds=request.timeout_seconds)).isoformat(),
            on_timeout="proceed" if request.proceeds_on_timeout else "reject",
        )
        arguments = shown_arguments.indented(request.arguments)
        return views.HeldCallDetail(call=call, arguments=arguments)

    def _withdraw(self, name: str) -> None:
        deadline = datetime.fromisoformat(self._open[name].detail.call.deadline)
        self._end(name, "TimedOut" if datetime.now(UTC) > deadline - _CLOCK_SLACK else "Cancelled")

    def _end(self, name: str, phase: str, reason: str | None = None) -> None:
        detail = self._open.pop(name).detail
        call = replace(detail.call, phase=phase, reason=reason)
        self._ended.appendleft(replace(detail, call=call))
