"""An override that misses its server never leaves the shared credential in use."""

import pytest

from pillion_controller.render import namespaces
from tests.controller.objects import agent, override, tool, with_metadata
from tests.controller.render import files
from tests.support.kube.manifests import mcp_server

URL = "http://127.0.0.1:1/mcp"
OWN = {"Authorization": "Bearer own"}
SHARED = {"Authorization": "Bearer shared"}


def labelled(name, **options):
    manifest = mcp_server(name, **{"url": URL, "headers": SHARED, **options})
    return with_metadata(manifest, labels={"provider": name})


def for_provider(name, headers=OWN):
    return override(headers, matchLabels={"provider": name})


def resolve(tools, overrides, *servers):
    own = [tool(name, name) for name in ("github", "open")]
    objects = files.Objects(agent("a", *tools, overrides=overrides), *own, *servers)
    resolved = namespaces.render("team", objects).agents[0]
    served = [each.server for each in resolved.entry.tools]
    return served, [failure.reason for failure in resolved.failures], resolved.entry


@pytest.mark.parametrize("selected", ["githbu", "unused"])
@pytest.mark.parametrize(
    "credential",
    [{}, {"headers": {}, "url": f"{URL}?key=1"}, {"headers": {}, "url": "http://a:b@127.0.0.1:1"}],
)
def test_servers_with_a_shared_credential_are_withheld_and_the_rest_are_served(
    selected, credential
):
    servers = labelled("github", **credential), labelled("open", headers={}), labelled("unused")
    served, reasons, entry = resolve(["github", "open"], [for_provider(selected)], *servers)
    assert (served, reasons) == (["open"], ["OverrideUnmatched"])
    assert "overrides[0]" in entry.problems[0] and "(github)" in entry.problems[0]
    assert entry.requires == ()


@pytest.mark.parametrize(("other", "served"), [(OWN, ["github"]), ({"X-Trace": "1"}, [])])
def test_a_server_stays_only_if_another_override_gives_it_the_same_headers(other, served):
    overrides = [for_provider("gone"), for_provider("github", other)]
    assert resolve(["github"], overrides, labelled("github"))[:2] == (served, ["OverrideUnmatched"])


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ("notion-not-generated-yet", "ToolNotFound"),
        ({"type": "mcp", "name": "find", "approval": {"requried": True}}, "InvalidRule"),
    ],
)
def test_an_override_for_a_server_whose_tools_are_missing_costs_no_other_server(entry, reason):
    more = labelled("github"), labelled("notion"), tool("find", "notion")
    assert resolve(["github", entry], [for_provider("notion")], *more)[:2] == (["github"], [reason])


@pytest.mark.parametrize(
    ("written", "reason"),
    [(for_provider("notion"), "OverrideUnresolved"), (override(OWN), "OverrideUnmatched")],
)
def test_an_override_that_cannot_reach_another_namespaces_server_withholds_it(written, reason):
    notion = with_metadata(labelled("notion", pillion={"shareWith": ["team"]}), namespace="other")
    find = tool("find", "notion", namespace="other")
    assert resolve(["find"], [written], notion, find)[:2] == ([], [reason])


def test_rendering_files_warns_of_it():
    manifest = agent("a", "find", overrides=[for_provider("githbu")])
    rendered = files.render(labelled("github"), tool("find", "github"), manifest)
    assert rendered.config.agents[0].tools == ()
    assert "overrides[0] selects none" in rendered.warnings[0]
