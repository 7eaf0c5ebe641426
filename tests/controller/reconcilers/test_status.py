"""Conditions, and when the next probe is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.probing.finding import Finding
from pillion_controller.probing.probes import pause
from pillion_controller.reconcilers import status
from pillion_kube.resources import conditions
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.mcpserver import MCPServer, MCPServerStatus
from pillion_kube.resources.parts.authorization import AuthorizationStatus
from tests.support.kube.manifests import mcp_server

FINE = Finding(tool_count=3)


def failed(reason, message="why"):
    return Finding(Failure(reason, message))


def after(*findings, generation=1, start=None):
    result = start or MCPServerStatus()
    for finding in findings:
        result = status.of_server(result, generation, "http://docs", finding, {})
    return result


def summary(result):
    return [f"{each.status} {each.reason}" for each in result.conditions]


@pytest.mark.parametrize(
    ("findings", "available", "discovering"),
    [
        ([None], "Unknown Initializing", "True Starting"),
        ([FINE], "True ToolsDiscovered", "False DiscoveryComplete"),
        ([failed("NotProbed")], "Unknown NotProbed", "False NotProbed"),
        ([failed("PerRunCredentials")], "True PerRunCredentials", "False PerRunCredentials"),
        ([failed("ClientCreationFailed")], *["False ClientCreationFailed"] * 2),
        (
            [failed("ToolListingFailed")],
            "False ToolListingFailed",
            "True ServerConnectedAndToolListingFailed",
        ),
        (
            [FINE, failed("ToolCreationFailed")],
            "False ToolCreationFailed",
            "False DiscoveryComplete",
        ),
    ],
)
def test_conditions(findings, available, discovering):
    assert summary(after(*findings)) == [available, discovering]


def test_a_pattern_is_unmatched_only_if_it_fits_neither_form_of_any_name():
    policy = {"allow": ["get_* ", "Search"], "deny": ["docs__delete*", "wiki__delete*", "d*s"]}
    server = MCPServer.parse(mcp_server("docs", pillion={"tools": policy}))
    assert status.unmatched_patterns(server, ["get_page", "search", "delete_page"]) == (
        'allow "Search"',
        'deny "wiki__delete*"',
        'deny "d*s"',
    )


def test_an_unmatched_pattern_is_shown_until_it_matches_or_the_spec_is_edited():
    before, outage = after(Finding(tool_count=1, unmatched=('deny "x"',))), failed("Down")
    assert summary(before)[::2] == ["True ToolsDiscovered", "False PatternMatchesNoTool"]
    assert 'deny "x"' in before.conditions[2].message
    assert after(outage, start=before).conditions[2] == before.conditions[2]
    assert len(after(outage, generation=2, start=before).conditions) == 2
    assert len(after(Finding(tool_count=1, unmatched=()), start=before).conditions) == 2


def test_an_edit_is_not_observed_until_it_has_been_probed():
    before = after(FINE)
    assert after(None, generation=2, start=before) == before
    assert after(FINE, generation=2, start=before).conditions[0].observed_generation == 2


def test_only_a_change_of_status_moves_the_time_and_only_a_new_reason_is_an_event(monkeypatch):
    before = after(failed("ClientCreationFailed"))
    monkeypatch.setattr(conditions, "timestamp", lambda seconds: "later")
    reworded = after(failed("ClientCreationFailed", "other words"), start=before)
    assert reworded.conditions[0].last_transition_time != "later"
    assert conditions.transitions(before.conditions, reworded.conditions) == []
    [event] = conditions.transitions(before.conditions, after(FINE, start=before).conditions)
    assert (event.reason, event.last_transition_time) == ("ToolsDiscovered", "later")


def test_a_new_time_of_discovery_alone_is_no_change():
    def found(**fields):
        return Finding(tool_count=1, authorization=AuthorizationStatus(**fields))

    before = after(found(last_discovered="then"))
    assert after(found(last_discovered="now"), start=before) == before
    assert after(found(last_discovered="now", state="Required"), start=before) != before


def test_a_servers_text_is_escaped_and_cut():
    message = after(failed("ToolListingFailed", "\x1b[2J" + "x" * 10**5)).conditions[0].message
    assert message.isprintable()
    assert len(message) < 3000


@given(st.floats(0.001, 10**6), st.integers(1, 10**6))
def test_polls_are_jittered_and_come_sooner_after_a_failure(interval, failures):
    planned = max(interval, 1)
    assert 0.9 * planned <= pause(interval, 0) <= 1.1 * planned
    assert pause(interval, 0) != pause(interval, 0)
    assert 0.9 <= pause(interval, failures) <= 1.1 * min(max(interval / 2, 1), 30)


def test_a_zero_interval_ends_polling_once_a_probe_has_worked():
    assert pause(0, 0) is None
    assert [round(pause(0, failures)) for failures in (1, 2, 3)] == [1, 2, 4]
