"""Variables, queue entries and tool results, as people and servers really write them."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.mcp import wire
from pillion_runtime.agent import settings, task
from pillion_runtime.agent.errors import PermanentError
from pillion_runtime.agent.models import results

VARIABLES = {
    "AGENT_MODEL": "m",
    "AGENT_SYSTEM_PROMPT": "p",
    "ANTHROPIC_API_KEY": "k",
    "TASK_QUEUE_URL": "localhost:6379",
}
HEADER = {"name": "Authorization", "value": {"value": "Bearer task-secret"}}


def overrides_of(entries):
    return task.parse({b"prompt": b"x", b"overrides": json.dumps(entries).encode()}).overrides


def test_the_defaults_are_those_of_arkonis():
    agent, worker = settings.for_worker(VARIABLES)
    assert (agent.model.provider, agent.model.max_tokens, agent.timeout) == ("anthropic", 8000, 120)
    assert (worker.stream, worker.max_retries, worker.health_port) == ("agent-tasks", 3, 8080)


def test_probes_leave_loopback_only_in_a_pod():
    assert settings.for_worker(VARIABLES)[1].health_host == "127.0.0.1"
    assert settings.for_worker(VARIABLES | {"KUBERNETES_SERVICE_HOST": "x"})[1].health_host is None


def test_stray_spaces_and_letter_case_do_not_matter():
    typed = {"AGENT_PROVIDER": "OpenAI ", "OPENAI_API_KEY": "key\r\n", "AGENT_MAX_TURNS": " 7\n"}
    agent = settings.for_one_task(VARIABLES | typed | {"AGENT_MAX_TOKENS": ""})
    assert (agent.model.provider, agent.model.api_key) == ("openai", "key")
    assert (agent.max_turns, agent.model.max_tokens) == (7, 8000)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AGENT_PROVIDER", "gemini"),
        ("AGENT_MAX_TURNS", "0"),
        ("AGENT_REPEAT_WRITES", "sometimes"),
        ("AGENT_MAX_TOKENS", "8k"),
        ("AGENT_TIMEOUT_SECONDS", "nan"),
        ("AGENT_HEALTH_PORT", "70000"),
        ("ANTHROPIC_API_KEY", "secret\nsecret"),
        ("ANTHROPIC_BASE_URL", "localhost/secret"),
        ("AGENT_MCP_SERVERS", '[{"name": "a", "url": "secret"}]'),
    ],
)
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(settings.SettingsError, match=f"^{name}") as caught:
        settings.for_worker(VARIABLES | {name: value})
    assert "secret" not in str(caught.value)


def test_later_overrides_win_without_regard_to_case():
    assert overrides_of(
        [
            {"resourceType": "mcpserver", "server": "a", "headers": [HEADER]},
            {"server": "b", "headers": [{"name": "X-Tenant", "value": 7}]},
            {"server": " a", "headers": [{"name": "authorization", "value": "Bearer later\n"}]},
        ]
    ) == {"a": {"authorization": "Bearer later"}, "b": {"X-Tenant": "7"}}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"server": ""}, "name one server"),
        ({"labelSelector": {}}, "selectors are not read"),
        ({"resourceType": "model"}, "the only resourceType"),
        ({"headers": []}, "no headers"),
        ({"header": []}, "unknown field `header`"),
        ({"headers": [{"name": "A", "value": {"valueFrom": {}}}]}, "must be literal"),
        ({"headers": [{"name": "A", "value": {"value": ""}}]}, "is empty"),
        ({"headers": [{"name": "A", "value": "task-secret\nB: c"}]}, "line break"),
        ({"headers": [{"name": "A: task-secret", "value": "x"}]}, "not a valid header name"),
        ({"headers": [{"name": "Host", "value": "x"}]}, "may not set Host"),
        ({"headers": [HEADER] * 2000}, "larger than 32 KiB"),
    ],
)
def test_an_override_that_cannot_be_honoured_fails_the_task(change, reason):
    with pytest.raises(PermanentError, match=reason) as caught:
        overrides_of([{"server": "a", "headers": [HEADER], **change}])
    assert "task-secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({b"prompt": b"\xff"}, "not UTF-8"),
        ({b"prompt": b"x" * (task.MAX_PROMPT_BYTES + 1)}, "larger than 4 MiB"),
        ({b"prompt": b"x", b"override": b"[]"}, 'must be named "overrides"'),
        ({b"prompt": b"x", b"overrides": b'[{"labelSelector":' + b"[" * 30000}, "too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_entry_says_why(fields, reason):
    with pytest.raises(PermanentError, match=reason):
        task.parse(fields)


json_values = st.recursive(
    st.none() | st.integers() | st.text(st.characters(exclude_categories=()), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["server", "headers", "name", "value"]), inner)
    ),
    max_leaves=6,
)


@given(json_values, json_values)
def test_any_header_is_refused_or_safe_to_send(name, value):
    with contextlib.suppress(PermanentError):
        parsed = overrides_of([{"server": "s", "headers": [{"name": name, "value": value}]}])
        line = ": ".join(*parsed["s"].items()).encode()
        assert len(line.splitlines()) == 1


@given(st.lists(st.text(max_size=30), max_size=3), st.integers(1, 60))
def test_any_text_result_is_bounded_and_never_holds_part_of_a_credential(pieces, limit):
    own = task.Task("x", {"s": {"Authorization": "Bearer ZQZQZQZQZQ"}})
    text = "ZQZQZQZQZQ".join(piece.replace("Z", "") for piece in pieces)
    result = results.read({"content": wire.raw([{"type": "text", "text": text}])})
    converted = results.convert(result, limit, own.redact).text
    assert converted.strip() and len(converted) <= limit + 60
    assert "Z" not in converted
