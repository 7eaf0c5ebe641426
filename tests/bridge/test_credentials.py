"""A server's credentials reach neither its clients nor the log."""

import json
import string

import mcp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.mcp import wire
from pillion_runtime.bridge.credentials import Credentials
from pillion_runtime.bridge.settings import Program
from tests.bridge.bridges import published
from tests.interop.clients import text
from tests.support.waiting import eventually

SECRET = "open-sesame"
RANDOM = "a1b2c3d4e5f6g7h8i9j0"
KEY_FILE = f"-----BEGIN KEY-----\r\n{RANDOM}\r\n-----END KEY-----\r\n"


def credentials(variables=None, arguments=(), declared=()):
    return Credentials(Program(("server", *arguments), variables or {}, {}, frozenset(declared)))


def relayed(found, said):
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"text": said}}).encode()
    messages = wire.parse_from_server(line)
    found.remove_from(messages, line)
    return wire.plain(messages[0].result)["text"]


async def test_a_tool_that_shows_its_environment_shows_no_credential(bridge):
    variables = {"API_TOKEN": SECRET, "REGION": "europe-west"}
    env = {"PHRASE": 'say "friend"', "OTHERS": "not its own"}
    served = bridge(published("everything"), "--secret=PHRASE", variables=variables, env=env)
    async with mcp.Client(served.url) as client:
        shown = json.loads(text(await client.call_tool("get-env")))
    assert shown["API_TOKEN"] == shown["PHRASE"] == "[redacted]"
    assert shown["REGION"] == "europe-west"
    assert "OTHERS" not in shown


async def test_the_log_has_no_credential_even_of_a_line_that_is_cut(faulty, connect):
    bridge = faulty(variables={"TOKEN": SECRET})
    client = await connect(bridge)
    await client.call("stderr", text=f"{'.' * 994}{SECRET}\n{'.' * 20_000}{SECRET}\n")
    await eventually(lambda: len(bridge.log("the server printed")) == 2)
    assert SECRET[:4] not in bridge.output
    assert SECRET[-4:] not in bridge.output


@pytest.mark.parametrize(
    ("variables", "arguments", "hidden"),
    [
        ({"GITHUB_TOKEN": f" {SECRET}\n"}, [], SECRET),
        ({"db_pass": SECRET}, [], SECRET),
        ({"ANYTHING": RANDOM}, [], RANDOM),
        ({"HEADER": f"Bearer {SECRET}"}, [], SECRET),
        ({"DATABASE_URL": "postgres://app:open%2Dsesame@db/shop"}, [], SECRET),
        ({"ENDPOINT": f"https://example.com/?api_key={SECRET}"}, [], SECRET),
        ({"HEADERS": json.dumps({"all": {"Authorization": f"Bearer {SECRET}"}})}, [], SECRET),
        ({"PRIVATE_KEY": KEY_FILE}, [], RANDOM),
        ({}, ["--api-key", SECRET], SECRET),
        ({}, [f"--access-token={SECRET}"], SECRET),
        ({}, ["-e", f"API_KEY={SECRET}"], SECRET),
        ({}, [f"--header=Authorization: Bearer {SECRET}"], SECRET),
        ({}, [f"postgres://app:{SECRET}@db/shop"], SECRET),
        ({}, [f"--url=postgres://app:{SECRET}@db/shop"], SECRET),
    ],
)
def test_credentials_are_found_as_people_pass_them(variables, arguments, hidden):
    found = credentials(variables, arguments)
    assert relayed(found, f"got {hidden}.") == found.in_log(f"got {hidden}.") == "got [redacted]."


@pytest.mark.parametrize(
    ("variables", "arguments", "kept"),
    [
        ({"LOG_LEVEL": "verbose"}, [], "verbose"),
        ({"MAX_TOKENS": "100000"}, [], "100000"),
        ({"DATABASE_ID": RANDOM}, [], RANDOM),
        ({"DATA": f"/data/{RANDOM}"}, [], f"/data/{RANDOM}"),
        ({}, ["--no-auth", "--verbose", "project"], "--verbose project"),
        ({}, ["--project", RANDOM], RANDOM),
    ],
)
def test_ordinary_values_stay_in_results(variables, arguments, kept):
    assert relayed(credentials(variables, arguments), kept) == kept


def test_the_log_loses_doubtful_values_too_but_keeps_paths():
    found = credentials({"LOGIN": SECRET, "DATA": "/data/notes"}, [RANDOM])
    assert found.in_log(f"{SECRET} {RANDOM} /data/notes") == "[redacted] [redacted] /data/notes"


@given(st.text(string.printable[:95] + "é🙂", max_size=30), st.integers(0, 2))
def test_a_declared_value_is_found_under_any_depth_of_json(middle, depth):
    secret = said = f"QQQ{middle}ZZZ"
    for _ in range(depth):
        said = json.dumps(said)
    assert "QQQ" not in relayed(credentials({"A": secret}, declared=["A"]), said)


@given(st.lists(st.sampled_from([*'{}[]":=/@ \n\udcff', "://", "--", "key", "sesame"])))
def test_no_setting_stops_the_bridge(parts):
    value = "".join(parts)
    assert relayed(credentials({"A_KEY": value, "B": value}, [value, value]), "fine") == "fine"
