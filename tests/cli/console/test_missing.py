"""The reasons that no sidecar gives. The demo's tests cover those that one does."""

import pytest

from pillion_cli.console.missing import missing_tools


def reasons(servers=(), problems=(), **selection):
    status = {"servers": servers, "selection": selection, "problems": problems}
    return {each.tool: each.reason for each in missing_tools(status, {"docs": ["read", "write"]})}


@pytest.mark.parametrize("state", ["unreachable", "withheld"])
def test_a_server_that_was_never_listed_gives_its_reason_to_each_tool(state):
    found = reasons([{"name": "docs", "state": state, "reason": "it is broken", "tools": []}])
    assert found == dict.fromkeys(["read", "write"], f"the server is {state}: it is broken")


def test_a_tool_that_the_pod_has_is_not_missing():
    server = {"name": "docs", "state": "ready", "tools": [{"tool": "read", "name": "alias"}]}
    assert reasons([server]) == {"write": "the server has not listed it to this pod"}


def test_a_pod_with_no_server_at_all_is_told_the_cause():
    assert reasons(problems=["no such Agent"], agent="typo")["read"] == "no such Agent"


def test_a_server_that_is_not_selected_points_to_the_annotation():
    status = {"servers": [], "selection": {"servers": ["wiki"]}}
    (missing,) = missing_tools(status, {"docs": ["read"]})
    assert "pillion.dev/servers does not name" in missing.reason
