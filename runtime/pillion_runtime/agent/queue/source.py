"""What a worker asks of the place that its tasks come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pillion_core.errors import PillionError
from pillion_runtime.agent.task import Answer, Task


class QueueError(PillionError):
    """The source cannot be reached, or refused a request. The worker tries again."""


@dataclass(frozen=True, eq=False)
class Delivery:
    """A task that this worker holds, as its producer wrote it."""

    id: str
    fields: Mapping[bytes, bytes] = field(repr=False)
    attempt: int
    # The calls that earlier deliveries recorded as unsafe to repeat.
    writes: Sequence[str]
    # From a source whose tasks need no parsing, in place of `fields`.
    task: Task | None = None


@dataclass(frozen=True)
class Outcome:
    """What becomes of a task when a worker lets go of it."""

    kind: Literal["completed", "dead", "retried", "handed_back", "superseded"]
    # How many attempts the task has used up.
    attempts: int
    answer: Answer | None = None
    error: str | None = None
    # Seconds until the task is offered again.
    delay: float = 0
    # For a dead task, its calls that are unsafe to repeat.
    writes: Sequence[str] = ()


class TaskSource(Protocol):
    """Leases tasks to one worker. Any method may raise `QueueError`, and is then called again."""

    async def take(self, count: int) -> list[Delivery]:
        """Up to `count` tasks. With none at hand, it waits for one, but never holds up a drain."""

    async def renew(self, held: Sequence[Delivery]) -> list[Delivery]:
        """Extends the leases, and returns the tasks that are no longer this worker's."""

    async def record(self, delivery: Delivery, writes: Sequence[str]) -> bool:
        """Keeps `writes` for later deliveries. False if the task is no longer this worker's."""

    async def settle(self, delivery: Delivery, outcome: Outcome) -> bool:
        """Ends the task or offers it again. False if it has ended or is another worker's."""
