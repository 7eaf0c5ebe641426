"""The pure parts of what sidecars and the broker share about Queries."""

import json
import random

import pytest

from pillion_core import query_api, query_seal
from pillion_core.query_api import Plan


def as_go_writes(text):
    escapes = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}
    return json.dumps(text, ensure_ascii=False).translate(escapes).encode()


def test_fit_keeps_the_longest_start_that_can_be_stored():
    chance = random.Random(18)
    for _ in range(300):
        text = "".join(chance.choices('a<&"\n\x00\u00e9\u2028\U0001f600', k=chance.randrange(40)))
        limit = chance.randrange(2, 120)
        start, cut = query_api.fit(text, limit)
        assert (text.startswith(start), len(start) + cut) == (True, len(text))
        assert len(as_go_writes(start)) <= limit
        assert not cut or len(as_go_writes(text[: len(start) + 1])) > limit


def test_fit_replaces_what_json_cannot_carry():
    assert query_api.fit("a\ud800b") == ("a?b", 0)


@pytest.mark.parametrize(
    ("agents", "models", "selected"),
    [
        (" * ", "", ["agent/a", "agent/b", "model/a", "tool/a"]),
        ("x,\n a", "", ["agent/a"]),
        ("b", "a", ["agent/b", "model/a"]),
        ("", "a", []),
    ],
)
def test_a_pod_selects_what_its_lists_name(agents, models, selected):
    targets = ["agent/a", "agent/b", "model/a", "tool/a"]
    assert [t for t in targets if query_api.selects(agents, models, *t.split("/"))] == selected


def test_a_plan_opens_only_with_its_key_and_for_its_query():
    plan = Plan("agent", "writer", "?", server_headers={"files": {"Authorization": "hunter2"}})
    sealed = query_seal.seal(plan, b"key", "uid")
    assert query_seal.unseal(sealed, b"key\n", "uid") == plan
    assert sealed == query_seal.seal(plan, b"key", "uid")
    assert "hunter2" not in repr(plan)
    for attempt in ((sealed, b"yek", "uid"), (sealed, b"key", "other"), ("\u00e9", b"key", "uid")):
        with pytest.raises(query_seal.SealError):
            query_seal.unseal(*attempt)
