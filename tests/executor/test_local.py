"""`pillion query -f` runs Ark's manifests on this machine."""

import contextlib

import pytest

from tests.agent.model import ScriptedModel, call, steps
from tests.agent.tool_server import ToolServer
from tests.cli.invoking import invoke
from tests.cli.local.test_asking import Terminal
from tests.support.processes import PILLION, pillion

MANIFESTS = """
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {model: key-of-the-model, ann: token-of-ann}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Model
metadata: {name: default}
spec:
  provider: openai
  model: {value: scripted}
  config:
    openai:
      baseUrl: {value: MODEL_URL/v1}
      apiKey: {valueFrom: {secretKeyRef: {name: keys, key: model}}}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: docs}
spec:
  address: {value: SERVER_URL}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Tool
metadata: {name: stop}
spec: {type: builtin, builtin: {name: terminate}}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Tool
metadata: {name: checked}
spec: {type: builtin, builtin: {name: noop}, approval: {required: true}}
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Agent
metadata: {name: researcher}
spec:
  prompt: Answer in {{.language}}.
  parameters: [{name: language, valueFrom: {queryParameterRef: {name: language}}}]
  outputSchema: {type: object, required: [text]}
  tools: [{type: mcp, name: docs-search}, {type: builtin, name: stop}]
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: Query
metadata: {name: first}
spec:
  target: {type: agent, name: researcher}
  input: What about {{.topic}}?
  parameters: [{name: topic, value: pods}, {name: language, value: Welsh}]
  overrides:
    - resourceType: mcpserver
      headers: [{name: X-Token, value: {valueFrom: {secretKeyRef: {name: keys, key: ann}}}}]
"""


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    tokens = []

    def search(arguments, headers):
        tokens.append(headers.get("x-token"))
        return f"found {arguments['query']}"

    server, file = (
        ToolServer("both", search=search).start(),
        tmp_path_factory.mktemp("f") / "a.yaml",
    )
    with ScriptedModel() as model:
        file.write_text(MANIFESTS.replace("MODEL_URL", model.url).replace("SERVER_URL", server.url))
        yield file, model, tokens
    server.stop(wait=False)


def test_a_query_in_the_files_runs_with_its_parameters_overrides_and_generated_tools(parts):
    file, model, tokens = parts
    last_word = call(("stop", {"response": '{"text": "enough"}'}))
    model.script = steps(call(("docs__search", {"query": "pods"})), last_word)
    done = pillion("query", "-f", file, "query/first", "-p", "topic=nodes")
    assert (done.returncode, done.stdout) == (0, '{"text": "enough"}\n'), done.stderr
    assert "result docs__search: found pods" in done.stderr
    first, _ = model.requests
    assert (first.system, first.prompt) == ("Answer in Welsh.", "What about nodes?")
    assert first.headers["authorization"] == "Bearer key-of-the-model"
    assert first.body["response_format"]["json_schema"]["schema"]["required"] == ["text"]
    assert tokens == ["token-of-ann"]


@pytest.mark.long
def test_a_tool_and_a_model_can_be_asked_directly(parts):
    file, model, _ = parts
    called = pillion("query", "-f", file, "tool/docs-search", '{"query": "pods"}')
    assert called.stdout == "found pods\n", called.stderr
    model.script = steps(call(("docs__search", {})))
    asked = pillion("query", "-f", file, "model/default", "Hello")
    assert asked.stdout == "Error: There is no tool named docs__search.\n", asked.stderr


@pytest.mark.long
def test_a_gated_call_is_put_to_the_person_at_the_terminal(parts):
    command = "query", "-f", parts[0], "tool/checked", '{"word": "yes"}'
    with contextlib.closing(Terminal(*PILLION, *command)) as terminal:
        terminal.shows("[y, or n and a reason] ")
        terminal.type("y\r")
        terminal.shows('{"word":"yes"}')
        assert terminal.run.wait(30) == 0


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("query/second", "the files hold no Query 'second' (they have: first)"),
        ("agent/nobody", 'Agent "nobody" is not in namespace default'),
        ("agent/researcher", "language"),
        ("tool/docs-delete", 'Tool "docs-delete" is not in namespace default'),
    ],
)
def test_what_cannot_run_says_why(parts, target, cause):
    refused = invoke("query", "-f", str(parts[0]), target, "Hello")
    assert refused.exit_code == 1
    assert cause in refused.stderr
