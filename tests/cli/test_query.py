"""What `pillion query` refuses before it looks for a cluster, and the Query that it makes."""

import pytest
from click.testing import CliRunner

from pillion_cli.files.query_request import Request
from pillion_cli.main import main
from pillion_core.errors import PillionError


@pytest.mark.parametrize(
    ("arguments", "given", "cause"),
    [
        (["writer", "Hi"], None, "it must be agent/NAME"),
        (["team/desk", "Hi"], None, "no Team"),
        (["agent/Writer", "Hi"], None, "not a Kubernetes name"),
        (["Agents/writer"], None, "give the question"),
        (["agent/writer", "-"], b"\xef\xbb\xbf \r\n", "give the question"),
        (["agent/writer", "-"], b"\xff", "not UTF-8"),
        pytest.param(["agent/writer", "-"], b"x" * (1 << 20), "256 KiB", id="large"),
        (["agent/writer", "Hi", "-p", "city"], None, "NAME=VALUE"),
        (["agent/writer", "Hi", "--attach"], None, "--attach takes query/NAME"),
    ],
)
def test_a_wrong_command_line_is_refused_with_the_cause(arguments, given, cause):
    result = CliRunner().invoke(main, ["query", *arguments], input=given)
    assert (result.exit_code, cause in result.output) == (2, True)


def test_a_copy_is_not_canceled_and_takes_what_was_given():
    parameters = [{"name": "a", "value": "1"}, {"name": "b", "value": "2"}]
    spec = {"input": "?", "selector": {}, "parameters": parameters, "cancel": True, "ttl": "1h"}
    body = Request("query", "old", None, {"a": "3"}, "5m").body("team", {"spec": spec})
    assert body["metadata"]["name"].startswith("old-")
    parameters = [{"name": "b", "value": "2"}, {"name": "a", "value": "3"}]
    kept = {"input": "?", "selector": {}, "ttl": "1h"}
    assert body["spec"] == kept | {"parameters": parameters, "timeout": "5m"}


def test_a_bad_timeout_is_named():
    with pytest.raises(PillionError, match=r"spec\.timeout: must be a duration"):
        Request("agent", "writer", "Hi", {}, "5").body("team")
