"""What a Query is resolved to, and why one cannot start."""

import pytest

from pillion_controller.queries import plan
from pillion_controller.queries.problems import CannotRun, Provisioning
from pillion_controller.render import namespaces, selections
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.query import Query
from tests.controller import objects
from tests.controller.objects import agent, core, override, resource, tool, with_metadata
from tests.controller.render.files import Objects
from tests.support.kube.manifests import from_secret, mcp_server

URL = "https://unused.invalid"
TOKEN = {"name": "token", "valueFrom": from_secret("ada", "token")}
FROM_TOKEN = {"queryParameterRef": {"name": "token"}}


def world(*more):
    settings = {"openai": {"baseUrl": {"value": URL}, "apiKey": {"value": "own"}}}
    files = mcp_server("files", url=URL, headers={"Authorization": "shared"})
    return Objects(
        *more,
        core("Secret", "ada", data={"token": "aHVudGVyMg=="}),
        core("ConfigMap", "place", data={"city": "Oslo\r\n"}),
        resource(
            "Model", "default", {"provider": "openai", "model": {"value": "m"}, "config": settings}
        ),
        with_metadata(files, labels={"kind": "storage"}),
        mcp_server("mail", url=URL),
        tool("read", "files", "read_file"),
        resource("Tool", "fetch", {"type": "http", "http": {"url": URL}}),
        agent("writer", "read", {"type": "http", "name": "fetch"}),
    )


def resolve(target="agent/writer", *more, **spec):
    type, name = target.split("/")
    spec = {"input": "Hi", "target": {"type": type, "name": name}, **spec}
    query = Query.parse({"metadata": {"name": "q", "namespace": "team", "uid": "u"}, "spec": spec})
    lookup = world(*more)
    plan.check(query.spec)
    return plan.resolve(query, query.spec.target, namespaces.render("team", lookup), lookup)


def for_model(headers, **selector):
    return override(headers, **selector) | {"resourceType": "model"}


def test_the_input_is_a_template_only_with_parameters():
    city = {"name": "city", "valueFrom": objects.from_config_map("place", "city")}
    assert resolve(input="In {{ .city }}", parameters=[city, TOKEN]).input == "In Oslo"
    assert resolve(input="In {{ .city }}").input == "In {{ .city }}"


def test_overrides_reach_the_targets_servers_and_model_and_later_ones_win():
    found = resolve(
        parameters=[TOKEN, {"name": "tenant", "value": "blue"}],
        overrides=[
            override({"authorization": "first", "X-A": {"queryParameterRef": {"name": "tenant"}}}),
            override({"Authorization": FROM_TOKEN}, matchLabels={"kind": "storage"}),
            for_model({"X-Key": from_secret("ada", "token")}),
        ],
    )
    assert found.server_headers == {"files": {"Authorization": "hunter2", "X-A": "blue"}}
    assert found.model_headers == {"default": {"X-Key": "hunter2"}}
    assert found.secret_headers == ("Authorization", "X-Key")


@pytest.mark.parametrize(
    ("text", "arguments"),
    [(' {"n": 1.10}\n', '{"n": 1.10}'), ("[1]", '{"input":"[1]"}'), ("", '{"input":""}')],
)
def test_a_tool_gets_an_object_as_written_and_other_text_as_input(text, arguments):
    found = resolve("tool/read", input=text)
    assert (found.server, found.tool, found.input) == ("files", "read_file", arguments)


def test_a_model_or_an_http_tool_is_a_target_with_no_agent():
    assert resolve("model/default").type == "model"
    assert resolve("tool/fetch").server == "tool:fetch"


NEEDS_TOKEN = agent("x", prompt="{{.t}}", parameters=[{"name": "t", "valueFrom": FROM_TOKEN}])
TYPO = {"matchLabels": {"kind": "typo"}}


@pytest.mark.parametrize(
    ("arguments", "spec", "kind", "cause"),
    [
        ((), {"memory": {"name": "m"}}, CannotRun, "no Memory"),
        ((), {"conversationId": "c"}, CannotRun, "keeps no history"),
        ((), {"input": " \n"}, CannotRun, "input: it is empty"),
        ((), {"input": "<" * 50_000}, CannotRun, "larger than 256 KiB"),
        ((), {"input": "{{range .a}}", "parameters": [TOKEN]}, CannotRun, '"range"'),
        ((), {"input": "{{.a}}", "parameters": [TOKEN]}, CannotRun, "{{.a}} has no value"),
        ((), {"input": "{{if .token}}{{end}}", "parameters": [TOKEN]}, CannotRun, "a Secret"),
        ((), {"parameters": [TOKEN, TOKEN]}, CannotRun, "given twice"),
        ((), {"overrides": [override({"Host": "x"})]}, CannotRun, "routes or frames"),
        ((), {"overrides": [override({"A": FROM_TOKEN})]}, CannotRun, 'no parameter "token"'),
        ((), {"overrides": [override({"A": "a\nb"})]}, Unresolved, "line break"),
        ((), {"overrides": [override({"A": "a"}, **TYPO)]}, Unresolved, "shared credential"),
        ((), {"overrides": [for_model({"Authorization": "a"}, **TYPO)]}, Unresolved, "Model's own"),
        (
            (),
            {"parameters": [{"name": "c", "valueFrom": from_secret("pillion-config", "task.key")}]},
            Unresolved,
            "Pillion's own config",
        ),
        (("tool/fetch",), {"overrides": [override({"A": "a"})]}, CannotRun, "calls neither"),
        (("agent/x", NEEDS_TOKEN), {}, CannotRun, 'needs the parameter "token"'),
        (("agent/x", NEEDS_TOKEN), {"parameters": [TOKEN]}, CannotRun, "and no prompt"),
        (("agent/x", agent("x", executionEngine={"name": "a2a"})), {}, CannotRun, "no A2A"),
        (("agent/x", agent("x", {"type": "team", "name": "t"})), {}, CannotRun, "agent or team"),
        (("agent/x", agent("x", "files-new")), {}, Provisioning, 'Tool "files-new"'),
        (("agent/x", agent("x", modelRef={"name": "big"})), {}, Unresolved, 'Model "big"'),
        (("model/big",), {}, Unresolved, 'Model "big" is not in namespace team'),
        (("tool/files-new",), {}, Provisioning, 'Tool "files-new"'),
        (("tool/x", tool("x", "files", namespace="other")), {}, Unresolved, "other/files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_in_doubt_keeps_a_query_from_starting(arguments, spec, kind, cause):
    with pytest.raises(Unresolved) as caught:
        resolve(*arguments, **spec)
    assert (type(caught.value), cause in str(caught.value)) == (kind, True), caught.value
    assert "hunter2" not in str(caught.value)


def test_the_broker_lets_an_executor_ask_about_the_servers_of_what_it_runs():
    rendered = namespaces.render("team", world(agent("critic"))).config()
    published = selections.loads(selections.dumps(rendered))

    def selected(agents):
        flags = {"--agents": agents}
        return [name for name in ("files", "mail", "tool:fetch") if published.has(name, flags)]

    assert selected("*") == ["files", "mail", "tool:fetch"]
    assert (selected("writer"), selected("critic")) == (["files", "tool:fetch"], [])
    assert published.agent_of("writer", {"--agents": "*"}) == "writer"
    assert published.agent_of("writer", {"--agents": "critic"}) is None
