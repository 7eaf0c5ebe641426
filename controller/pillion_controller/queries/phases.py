"""How a Query moves from phase to phase. Each function gives its next status.

pending, provisioning > queued > running <> input-required
                          ^--------|--------------'
Any of them can become error or canceled, and the last two done.
"""

from typing import Any

import msgspec

from pillion_core import query_api
from pillion_core.query_api import Progress, Settle
from pillion_core.text import visible
from pillion_kube.resources.conditions import Claim, with_claims
from pillion_kube.resources.parts import duration
from pillion_kube.resources.query import (
    COMPLETED,
    DEFAULT_TTL,
    FINAL_PHASES,
    HELD_PHASES,
    Phase,
    Query,
    QueryStatus,
    Response,
    Run,
    TokenUsage,
)
from pillion_kube.resources.tool_approval import seconds_of

MAX_ATTEMPTS = 5
MAX_WRITES = 50
_MAX_CAUSE = 1000
_QUEUED = "It waits for a free executor; if this lasts, see `pillion check` and the executors' logs"


def is_waiting(query: Query) -> bool:
    return query.phase not in (*HELD_PHASES, *FINAL_PHASES)


def run_of(query: Query) -> Run | None:
    """The run that holds the Query now."""
    return query.status.pillion.run if query.phase in HELD_PHASES else None


def due(query: Query, now: float) -> QueryStatus | None:
    """What `cancel` and the clock demand."""
    if query.phase in FINAL_PHASES:
        return None
    if query.spec.cancel:
        return _ended(query, "canceled", "QueryCanceled", "The Query was canceled", now)
    if query.phase in HELD_PHASES and run_of(query) is None:
        cause = "Another controller began this Query, and it may have called tools; create it anew"
        return failed(query, cause, now)
    if (end := ends_at(query)) is None or now < end:
        return None
    if run_of(query):
        cause = f"The run took longer than its timeout of {query.spec.timeout}"
        return failed(query, cause, now, "TimedOutInExecution")
    cause = f"The Query did not start within its timeout of {query.spec.timeout}"
    if waited_for := query.status.completed:
        cause += f". {waited_for.message}"
    return failed(query, cause, now, "TimedOutInQueue")


def ends_at(query: Query) -> float | None:
    """When an open Query times out, or an ended one is deleted. None while it awaits approval."""
    if query.phase in FINAL_PHASES:
        completed = query.status.completed
        moment = completed and completed.last_transition_time
        ended = seconds_of(moment) + 1 if moment else created_at(query)
        return ended + duration.seconds(query.spec.ttl or DEFAULT_TTL)
    timeout = duration.seconds(query.spec.timeout)
    if run := run_of(query):
        return None if run.paused_at else run.started_at + run.paused_seconds + timeout
    return created_at(query) + query.status.pillion.ran_seconds + timeout


def created_at(query: Query) -> float:
    # Kubernetes rounds a time down to the second, which must not shorten a limit.
    return seconds_of(query.metadata.creation_timestamp) + 1


def unready(query: Query, phase: Phase, reason: str, message: str) -> QueryStatus:
    return _moved(query, phase, reason, message, plan=None)


def queued(query: Query, lack: str | None = None, **kept: Any) -> QueryStatus:
    """`lack` says that no pod could take it."""
    reason, message = ("NoExecutor", lack) if lack else ("QueryQueued", _QUEUED)
    if failure := kept.get("last_failure", query.status.pillion.last_failure):
        message = f"{message}. The last run gave no answer: {failure}"
    return _moved(query, "queued", reason, message, **kept)


def failed(query: Query, cause: str, now: float, reason: str = "QueryErrored") -> QueryStatus:
    return _ended(query, "error", reason, cause, now)


def taken(query: Query, run: Run) -> QueryStatus:
    attempts = query.status.pillion.attempts + 1
    message = f"Pod {run.pod} runs it" + (f", in attempt {attempts}" if attempts > 1 else "")
    return _moved(query, "running", "QueryRunning", message, run=run, attempts=attempts)


def renewed(query: Query, run: Run, now: float) -> QueryStatus:
    return _keeping(query.status, run=run.model_copy(update={"renewed_at": now}))


def with_write(query: Query, run: Run, tool: str, now: float) -> QueryStatus:
    """Any write at all keeps a Query from starting over, so a full list needs no more."""
    writes = dict.fromkeys((*query.status.pillion.writes, visible(tool, limit=200)))
    return _keeping(renewed(query, run, now), writes=tuple(writes)[:MAX_WRITES])


def progressed(query: Query, run: Run, progress: Progress, now: float) -> QueryStatus:
    if progress.approvals:
        namespace, names = query.metadata.namespace, progress.approvals
        message = f"It waits for approval; see `pillion approvals show {names[0]} -n {namespace}`"
        message += f" (also {', '.join(names[1:])})" if names[1:] else ""
        run = run.model_copy(update={"paused_at": run.paused_at or now, "renewed_at": now})
        return _moved(query, "input-required", "ApprovalRequired", message, run=run)
    paused = run.paused_seconds + (now - run.paused_at if run.paused_at else 0)
    run = run.model_copy(update={"paused_at": None, "paused_seconds": paused, "renewed_at": now})
    message = f"Pod {run.pod} runs it" + (f": {progress.step}" if progress.step else "")
    return _moved(query, "running", "QueryRunning", message, run=run)


def settled(query: Query, run: Run, settle: Settle, now: float) -> QueryStatus:
    if settle.outcome == "done":
        message = "The Query is answered"
        status = _ended(query, "done", "QuerySucceeded", message, now, settle)
    elif settle.outcome == "error":
        cause = settle.content or "The executor gave no cause"
        status = _ended(query, "error", "QueryErrored", cause[:_MAX_CAUSE], now, settle)
    else:
        is_counted = settle.outcome == "failed"
        cause = settle.content or f"pod {run.pod} gave it up"
        status = abandoned(query, run, cause, now, is_counted, settle.delay)
    return _keeping(status, run=run.model_copy(update={"settled": True}))


def abandoned(
    query: Query, run: Run, cause: str, now: float, is_counted: bool = True, delay: float = 0
) -> QueryStatus:
    """A run that gave no answer starts over, unless that could repeat a write."""
    kept, cause = query.status.pillion, visible(cause, limit=_MAX_CAUSE)
    if kept.writes:
        return failed(
            query, f"The run gave no answer ({cause}), and starting over could repeat a write", now
        )
    if is_counted and kept.attempts >= MAX_ATTEMPTS:
        return failed(query, f"None of {MAX_ATTEMPTS} runs gave an answer. The last: {cause}", now)
    return queued(
        query,
        attempts=kept.attempts - (not is_counted),
        ran_seconds=kept.ran_seconds + now - run.started_at,
        not_before=now + delay if delay else 0,
        last_failure=cause,
    )


def _ended(
    query: Query, phase: Phase, reason: str, message: str, now: float, settle: Settle | None = None
) -> QueryStatus:
    kept, run = query.status.pillion, run_of(query)
    called = f". It had called {', '.join(kept.writes)}" if kept.writes and phase != "done" else ""
    given = settle and (settle.content or phase == "done")
    content, cut = query_api.fit(settle.content if settle and given else message + called)
    if cut := cut + (settle.cut if settle else 0):
        message += f". The last {cut} characters did not fit, and are cut from response.content"
    response = Response(
        target=kept.target or query.spec.target,
        content=content,
        raw=_raw(content) if phase == "done" else "",
        phase=phase,
        cut_characters=cut,
    )
    outcome = {
        "response": response,
        "duration": _go_duration(now - run.started_at) if run else "",
        "token_usage": _tokens(settle.usage) if settle else None,
    }
    return _moved(query, phase, reason, message + called, plan=None).model_copy(update=outcome)


def _moved(query: Query, phase: Phase, reason: str, message: str, **kept: Any) -> QueryStatus:
    claim = Claim("True" if phase in FINAL_PHASES else "False", reason, message)
    before, generation = query.status.conditions, query.metadata.generation
    changes = {"phase": phase, "conditions": with_claims(before, {COMPLETED: claim}, generation)}
    return _keeping(query.status.model_copy(update=changes), **kept)


def _keeping(status: QueryStatus, **kept: Any) -> QueryStatus:
    return status.model_copy(update={"pillion": status.pillion.model_copy(update=kept)})


def _raw(content: str) -> str:
    raw = msgspec.json.encode([{"role": "assistant", "content": content}]).decode()
    return raw if query_api.stored_size(raw) <= query_api.MAX_CONTENT_BYTES else ""


def _tokens(usage: query_api.Usage) -> TokenUsage:
    total = usage.prompt_tokens + usage.completion_tokens
    return TokenUsage(**msgspec.structs.asdict(usage), total_tokens=total)


def _go_duration(seconds: float) -> str:
    milliseconds = max(round(seconds * 1000), 1)
    if milliseconds < 1000:
        return f"{milliseconds}ms"
    minutes, rest = divmod(milliseconds, 60_000)
    hours = f"{minutes // 60}h" if minutes >= 60 else ""
    return f"{hours}{f'{minutes % 60}m' if minutes else ''}{rest / 1000:g}s"
