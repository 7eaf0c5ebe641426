"""Credentials leave a message, and nothing else changes."""

import json

from hypothesis import assume, given
from hypothesis import strategies as st

from pillion_core.mcp import wire
from pillion_core.mcp.redaction import MARK, Redactor

SECRETS = st.text('XYZ789/+"\\é', min_size=6, max_size=12).map(lambda text: f"K{text}Q")
WORDS = st.text('abc \n"\\/é😀')
VALUES = st.recursive(
    WORDS | st.integers() | st.none(),
    lambda v: st.lists(v) | st.dictionaries(WORDS, v),
    max_leaves=8,
)


def cleaned(secret, result_text):
    data = f'{{"id":1,"result":{result_text}}}'.encode()
    redactor, messages = Redactor(), wire.parse_from_server(data)
    redactor.learn("one", [secret])
    redactor.messages(messages, data)
    return wire.encode(messages[0].result).decode()


@given(SECRETS, WORDS, WORDS, VALUES, st.booleans())
def test_a_secret_is_replaced_under_any_escaping_and_the_rest_is_intact(
    secret, head, tail, other, as_ascii
):
    def message(word):
        return {"text": head + word + tail, "keys": {word: other}}

    sent = json.dumps(message(secret), ensure_ascii=as_ascii).replace(
        "/", "\\/" if as_ascii else "/"
    )
    assume("\\\\/" not in sent)
    assert json.loads(cleaned(secret, sent)) == message(MARK)


@given(SECRETS, st.booleans())
def test_a_secret_is_found_in_json_that_is_nested_in_a_string(secret, as_ascii):
    inner = json.dumps({"key": secret}, ensure_ascii=as_ascii)
    outer = json.loads(cleaned(secret, json.dumps({"text": inner})))
    assert json.loads(outer["text"]) == {"key": MARK}


def test_numbers_keep_their_spelling_unless_one_is_the_secret():
    sent = '{"a":[1.10,1e400,12345678901234567890123],"b":"\\u0041","pin":[90817263]}'
    assert cleaned("90817263", sent) == sent.replace("90817263", f'"{MARK}"')


def test_a_secret_that_was_just_replaced_is_still_taken_out():
    redactor = Redactor()
    for token in ("first-token", "second-token"):
        redactor.learn("one", [token])
    assert redactor.text("first-token second-token") == f"{MARK} {MARK}"
