"""The soak's figures count only if it notices each kind of wrong outcome."""

import pytest

from benchmarks.client import WrongReply
from benchmarks.soak import clients, work
from benchmarks.soak.books import MAYBE, Books
from benchmarks.soak.causes import Causes, Event
from benchmarks.soak.plan import SERVERS, Call

SERVER = next(each for each in SERVERS if each.is_per_user)
OWN = {"n": 7, "size": 100, "server": SERVER.name, "party": "named1/user1", "subject": "user1"}


def call(**fields):
    return Call(7, SERVER, "named1/user1", "user1", **{"is_write": True, "started": 100} | fields)


def result(**fields):
    return {"content": [{"text": f"7:{work.answer(**OWN | fields)}"}]}


@pytest.mark.parametrize(
    "other", [{"n": 8}, {"server": "json"}, {"party": "named1/user2"}, {"subject": "user2"}]
)
def test_an_answer_for_another_call_server_session_or_user_is_wrong(other):
    clients.check(call(), result())
    with pytest.raises(WrongReply):
        clients.check(call(), result(**other))


@pytest.mark.parametrize(
    ("intent", "written_at", "error", "faults"),
    [
        ("plain", [1], None, []),
        ("plain", [1], MAYBE, []),
        ("plain", [1, 2], None, ["repeated"]),
        ("plain", [], None, ["phantom"]),
        ("plain", [1], "cannot connect", ["disowned"]),
        ("forbidden", [1], None, ["unauthorized"]),
        ("deny", [6], None, ["unauthorized"]),
        ("approve", [6], None, []),
        ("approve", [4], None, ["unauthorized"]),
    ],
)
def test_writes_are_held_against_what_the_client_was_told(intent, written_at, error, faults):
    books, write = Books(), call(intent=intent)
    books.begun(write)
    if intent == "approve":
        books.approved(7, at=5)
    for at in written_at:
        books.written(7, at)
    if error:
        books.failed(write, error)
    else:
        books.succeeded(write)
    assert [name for name, count in books.balance().items() if count and name != "made"] == faults


@pytest.mark.parametrize(
    ("text", "met", "event", "is_explained"),
    [
        (MAYBE, ["cut after"], None, True),
        (MAYBE, [], None, False),
        (MAYBE, ["slow"], None, False),
        ("HTTP 429 (after 3 attempts)", ["429"] * 3, None, True),
        ("HTTP 429", ["429"], None, False),
        ("a rule refused the call", [], None, False),
        ("cannot connect", [], Event("restart", 99), True),
        ("cannot connect", [], Event("restart", 80, 81), False),
        ("cannot connect", [], Event("reload", 99, 99), False),
        ("HTTP 401", [], Event("restart", 99), False),
        (f"exited before it answered; {MAYBE}", [], Event("crash", 101, 101), True),
        (f"exited before it answered; {MAYBE}", [], Event("crash", 101, 101, "other"), False),
        ("did not run: the session's state was lost", [], Event("reload", 60, 60), True),
        ("did not run: the session's state was lost", [], Event("reload", 10, 10), False),
        (f"exited before it answered; {MAYBE}. Note: state was lost", [], Event("crash", 99), True),
    ],
)
def test_a_failure_needs_a_fault_on_record_and_that_faults_words(text, met, event, is_explained):
    causes = Causes()
    causes.met[7], causes.events[SERVER.name] = met, [event] if event else []
    assert bool(causes.of(call(), text, wrote_at=50)) == is_explained
