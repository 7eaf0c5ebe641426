"""What is recorded of a call, and what people are told of it."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.broker.approvals import drafts, message
from pillion_controller.broker.refusal import Refused
from pillion_kube.resources.base import NAMESPACE_PATTERN
from tests.controller.broker.records import POD, START, held, record


@given(st.dictionaries(st.text(), st.text()), st.text(min_size=1, max_size=20))
def test_the_record_has_the_same_arguments_with_nothing_hidden_and_a_valid_name(arguments, tool):
    call = held(json.dumps(arguments, ensure_ascii=False), tool)
    assert json.loads(call.arguments) == arguments
    assert call.arguments.isprintable() and call.tool.isprintable()
    name = drafts.name(call, 0, START)
    assert re.fullmatch(NAMESPACE_PATTERN, name) and len(name) <= 63


def test_only_the_timeout_may_differ_between_calls_that_share_a_request():
    assert held(seconds=1).fingerprint == held().fingerprint
    others = [
        held(),
        held('{"a": 1}'),
        held(tool="other"),
        held(pod=POD._replace(uid="uid-2")),
        held(scope="other"),
        held(proceeds_on_timeout=True),
    ]
    assert len({call.fingerprint for call in others}) == len(others)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"a": "%s"}' % ("\u200b" * 11_000), "over 64 KiB"),
        ('{"a": %s}' % ("[" * 64 + "]" * 64), "64 levels"),
        ('{"a": 1} {"b": 2}', "not a JSON object"),
        ('{"a": "\x1b"}', "not a JSON object"),
        ("null", "not a JSON object"),
        ("", "not a JSON object"),
    ],
    ids=["large once escaped", "deep", "two values", "a raw control", "null", "empty"],
)
def test_arguments_that_cannot_be_shown_whole_are_refused(arguments, cause):
    with pytest.raises(Refused, match=cause):
        held(arguments)


def texts(told):
    return [told["text"], *(block["text"]["text"] for block in told["blocks"])]


def test_a_message_has_arguments_only_if_asked_and_then_whole_or_not_at_all():
    small, large = (record(held(json.dumps({"path": "payroll" * n}))) for n in (1, 500))
    assert "payroll" not in json.dumps(message.about(small, with_arguments=False))
    assert '{\n  "path": "payroll"\n}' in texts(message.about(small, with_arguments=True))
    assert "payroll" not in json.dumps(message.about(large, with_arguments=True))


def test_a_message_says_if_silence_sends_the_call():
    assert "is refused" in str(message.about(record(), False))
    assert "is SENT" in str(message.about(record(held(proceeds_on_timeout=True)), False))


def test_other_peoples_text_is_no_link_or_mention_and_fits_slacks_sections():
    call = held('{"a": "<!channel> <https://a.example|b>"}', "<@U1> @here" + "&" * 245)
    told = message.about(record(call), with_arguments=True)
    assert not re.search("[<>]|@here", "".join(texts(told)))
    assert {block["text"]["type"] for block in told["blocks"]} == {"plain_text"}
    assert max(map(len, texts(told))) <= message.MAX_SECTION_LENGTH
