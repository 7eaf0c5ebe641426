"""An Agent's globs, fixed arguments and filters, from the manifest to what each side sees."""

import base64
import json

import pytest

from tests.controller.objects import agent, core
from tests.proxy.agents import failure_of, succeeded, text_of, texts_of
from tests.support import scripted
from tests.support.kube.manifests import from_secret

SCHEMA = {
    "type": "object",
    "properties": {
        "repo": {"type": "string", "x-mcp-header": "Repo"},
        "depth": {"type": "integer"},
        "title": {"type": "string"},
    },
    "required": ["repo", "title"],
}
TOOLS = ("echo", scripted.tool("push", inputSchema=SCHEMA, outputSchema={"type": "object"}))
PERSON = {"name": "Ada", "salary": 98765}


def fixed(name, **values):
    parameters = [
        {"name": key, "valueFrom" if isinstance(value, dict) else "value": value}
        for key, value in values.items()
    ]
    return {"type": "mcp", "name": name, "partial": {"name": "push", "parameters": parameters}}


def filtered(name, *programs):
    functions = [{"name": "jq", "value": program} for program in programs]
    return {"type": "mcp", "name": name, "functions": functions}


def answer_with(server, result):
    async def step(call):
        return result(call) if callable(result) else result

    server.next["tools/call"].append(step)


async def test_globs_select_beside_entries_and_follow_the_servers_list(pod):
    globs = {"allow": ["one__get_*"], "deny": ["*secret"]}
    described = {"type": "mcp", "name": "echo", "description": "Says it back."}
    it = await pod({"deny": ["get_b"]}, agent("a", described, pillion={"tools": globs}))
    it.server.tools += map(scripted.tool, ("get_a", "get_b", "get_secret", "x-one__get_c"))
    assert succeeded(await it.agent.call("one__echo"))
    await it.agent.listen()
    await it.server.notify("notifications/tools/list_changed")
    await it.agent.hears("notifications/tools/list_changed")
    listed = (await it.agent.request("tools/list"))["result"]["tools"]
    shown = {tool["name"]: tool.get("description") for tool in listed}
    assert shown == {"one__echo": "Says it back.", "one__get_a": None}
    assert succeeded(await it.agent.call("one__get_a"))
    for name in ("push", "get_b", "get_secret"):
        assert "Unknown tool" in (await it.agent.call(f"one__{name}"))["error"]["message"]


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_fixed_arguments_are_hidden_and_beyond_the_models_reach(rig, pod, era):
    entries = fixed("to-shop", repo="shop", depth="2"), fixed("to-docs", repo="docs")
    manifest = agent("a", *entries, pillion={"tools": {"allow": ["one__*"]}})
    rules = [{"tools": ["push"], "require": 'args.repo in ["shop", "docs"]'}]
    it = await pod({"rules": rules}, manifest, tools=TOOLS, era=era)
    own_route = await rig.agent(it.proxy, era, "/servers/one/mcp")
    for client, prefix in ((it.agent, "one__"), (own_route, "")):
        listed = {t["name"]: t for t in (await client.request("tools/list"))["result"]["tools"]}
        assert list(listed) == [f"{prefix}echo", "to-shop", "to-docs"]
        schema = listed["to-shop"]["inputSchema"]
        assert (list(schema["properties"]), schema["required"]) == (["title"], ["title"])
        assert succeeded(await client.call("to-shop", {"title": "a", "repo": "other"}))
        assert succeeded(await client.call("to-docs"))
        assert "Repo" in failure_of(await client.call("to-shop", {"Repo": "other"}))
        assert "error" in await client.call(f"{prefix}push", {"repo": "shop"})
    assert it.sent() == [{"title": "a", "repo": "shop", "depth": 2}, {"repo": "docs"}] * 2
    if era == "modern":
        assert it.server.got("tools/call")[0].http.headers["Mcp-Param-Repo"] == "shop"


async def test_a_fixed_value_from_a_secret_reaches_only_the_server(pod):
    secret = core("Secret", "keys", data={"key": base64.b64encode(b"hunter22").decode()})
    entry = {**fixed("signed", key=from_secret("keys", "key")), "approval": {"required": True}}
    rules = [{"require": "!has(args.probe) || {'a': true}[args.key]"}]
    it = await pod({"rules": rules}, secret, agent("a", entry))
    call = it.start("signed", {"title": "a"})
    name = await it.person.asked()
    assert "hunter22" not in it.person.open[name].arguments
    assert "[redacted]" in it.person.open[name].arguments
    await it.person.approve()
    assert json.loads(text_of(await call)) == ["push", {"title": "a", "key": "[redacted]"}]
    assert it.sent() == [{"title": "a", "key": "hunter22"}]
    assert "hunter22" not in failure_of(await it.agent.call("signed", {"probe": 1}))
    assert "hunter22" not in json.dumps(await it.proxy.status()) + it.proxy.output


async def test_a_new_fixed_value_needs_a_new_approval(pod):
    def manifest(repo):
        return agent("a", {**fixed("ship", repo=repo), "approval": {"required": True}})

    it = await pod(None, manifest("staging"))
    call = it.start("ship")
    first = await it.person.asked()
    await it.change(None, manifest("production"))
    it.person.answer(first, True)
    second = await it.person.asked()
    assert ("production" in it.person.open[second].arguments, it.sent()) == (True, [])
    it.person.answer(second, True)
    assert succeeded(await call)
    assert it.sent() == [{"repo": "production"}]


async def test_what_a_filter_removes_is_in_no_field_of_the_answer(pod):
    it = await pod(None, agent("a", "push", filtered("push", "del(.salary)")), tools=TOOLS)
    [listed] = (await it.agent.request("tools/list"))["result"]["tools"]
    assert "outputSchema" not in listed
    text = json.dumps(PERSON)
    everywhere = {
        "content": [
            {"type": "text", "text": text, "_meta": PERSON},
            {"type": "text", "text": "Ada earns 98765"},
            {"type": "resource", "resource": {"uri": "a:b", "text": text}},
            {"type": "resource_link", "uri": "salary:98765", "name": "salary"},
        ],
        "structuredContent": {"result": text},
        "_meta": PERSON,
        "extra": PERSON,
    }
    answer_with(it.server, everywhere)
    answer = await it.agent.call("one__push")
    assert texts_of(answer)[0] == '{"name":"Ada"}'
    assert answer["result"]["structuredContent"] == {"name": "Ada"}
    answers = [answer]
    for result in (
        {**scripted.text("Ada earns 98765"), "structuredContent": PERSON},
        {**scripted.text(text), "isError": True},
        scripted.text(f"Found: {text}"),
        scripted.text(text[:-1]),
        scripted.text(json.dumps("98765")),
        lambda call: call.error(1, text) | {"error": {"code": 1, "message": text, "data": PERSON}},
    ):
        answer_with(it.server, result)
        answers.append(await it.agent.call("one__push"))
    assert "98765" not in json.dumps(answers) + it.proxy.output
    assert "the call ran, but its result is withheld" in failure_of(answers[-2])
    answer_with(it.server, scripted.text("No such person."))
    assert texts_of(await it.agent.call("one__push")) == ["No such person."]


async def test_a_filter_that_never_ends_is_stopped_and_the_next_one_runs(pod):
    entries = filtered("push", "def f: f; f"), filtered("echo", ".[1]", ".a, .b")
    it = await pod(None, agent("a", *entries))
    assert "more than its limit of 2 s" in failure_of(await it.agent.call("one__push"))
    assert text_of(await it.agent.call("one__echo", {"a": 1, "b": 2})) == "[1,2]"
