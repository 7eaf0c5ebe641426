"""Calls of http and builtin Tools, from their manifests through a real proxy to a real API."""

import asyncio
import json
import subprocess
import sys

import pytest
import yaml
from mcp import Client

from pillion_core import config, conventions
from tests.controller.objects import agent, core, gated
from tests.controller.render.files import render
from tests.http_tools.api import Api
from tests.http_tools.manifests import builtin, entry, http_tool
from tests.proxy.agents import failure_of, succeeded, text_of
from tests.proxy.conftest import rig as rig
from tests.support.kube.manifests import from_secret
from tests.support.person import Person
from tests.support.processes import free_port, pillion
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

KEY, CODE = "k3y-of-the-api", "c0de/of the shop"
KEYS = core("Secret", "keys", stringData={"key": KEY, "code": CODE})
OPTIONAL_TO = {"inputSchema": {"properties": {"what": {}, "to": {}}, "required": ["what"]}}


def entries(*manifests):
    made = json.loads(config.dumps(render(KEYS, *manifests).config))
    return made["servers"], made["agents"]


def everything(url):
    do, key = url + "/do/{what}?to={to}", {"X-Shop": from_secret("keys", "key")}
    own = {"results": {"maxCharacters": 50}, "limits": {"callsPerMinute": 1}}
    tools = [
        http_tool("get-item", url + "/items/{id}?q={q}", headers=key, spec={"description": "Item"}),
        http_tool(
            "add-note",
            url + "/notes",
            "POST",
            headers={"Content-Type": "application/vnd.shop+json", "Accept": "text/csv"},
            body='{"text": "{{.input.text}}", "code": "{{.code}}"}',
            bodyParameters=[{"name": "code", "valueFrom": from_secret("keys", "code")}],
        ),
        *(http_tool(m.lower(), do, m, spec=OPTIONAL_TO) for m in ("GET", "POST", "PATCH")),
        http_tool("slow", url + "/do/wait", timeout="100ms"),
        http_tool("scarce", url + "/long", spec={"pillion": own}),
        gated(http_tool("remove", url + "/items/{id}", "DELETE")),
        builtin("deploy", "noop"),
        builtin("terminate"),
    ]
    fixed = [{"name": "id", "valueFrom": from_secret("keys", "code")}]
    narrowed = entry(
        "our-item",
        partial={"name": "get-item", "parameters": fixed},
        functions=[{"name": "jq", "value": ".target"}],
    )
    rules = {"tools": {"rules": [{"tools": ["add-note"], "require": 'args.text != "rude"'}]}}
    listed = [entry(each["metadata"]["name"]) for each in tools]
    return [*tools, http_tool("unlisted", url), agent("a", *listed, narrowed, pillion=rules)]


@pytest.fixture(scope="module")
def shop():
    with Api() as api, Person() as person:
        servers, agents = entries(*everything(api.url))
        options = {**person.options, "env": {"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "2"}}
        with Proxy(servers, "--agent=a", person.flag, agents=agents, **options) as proxy:
            yield api, proxy, person
            assert "Traceback" not in proxy.output
            assert KEY not in proxy.output


@pytest.fixture
def api(shop):
    shop[0].seen.clear()
    return shop[0]


@pytest.fixture
async def client(rig, shop):
    return await rig.agent(shop[1])


async def test_the_official_client_lists_and_calls_them_by_their_own_names(shop, api):
    async with Client(f"{shop[1].url}/mcp") as official:
        tools = {tool.name: tool for tool in (await official.list_tools()).tools}
        result = await official.call_tool("get-item", {"id": "a/b?c#d", "q": "x&admin=1 é"})
    assert {"get-item", "our-item", "deploy", "terminate"} < tools.keys()
    assert "unlisted" not in tools
    assert tools["get-item"].description == "Item"
    assert api.requests() == ["GET /items/a%2Fb%3Fc%23d?q=x%26admin%3D1%20%C3%A9"]
    assert api.seen[0].headers["x-shop"] == KEY
    assert json.loads(result.content[0].text)["headers"]["x-shop"] == "[redacted]"


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_a_body_is_filled_in_and_its_secret_stays_out_of_the_answer(rig, shop, api, era):
    text = 'a", "code": "mine'
    answer = await (await rig.agent(shop[1], era)).call("add-note", {"text": text})
    [seen] = api.seen
    assert json.loads(seen.body) == {"text": text, "code": CODE}
    assert seen.headers["content-type"] == "application/vnd.shop+json"
    assert seen.headers["accept"] == "text/csv"
    assert json.loads(json.loads(text_of(answer))["body"])["code"] == "[redacted]"


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("get-item", {"id": "..", "q": ""}, '"id" is part of a path'),
        ("get-item", {"q": ""}, 'it needs the argument "id"'),
        ("get-item", {"id": "1", "q": "é" * 2000}, "longer than 8,192 characters"),
        ("add-note", {"text": "a" * (1 << 20)}, "more than 1 MiB"),
        ("add-note", {"text": "rude"}, "a rule refused the call"),
    ],
    ids=["dots", "missing", "long-url", "large", "rule"],
)
async def test_a_call_that_is_refused_is_not_sent(client, api, name, arguments, said):
    failure = failure_of(await client.call(name, arguments))
    assert (failure.startswith(f"Tool {name}: "), said in failure, api.seen) == (True, True, [])


async def test_an_entry_fixes_arguments_and_filters_the_result(client, api):
    answer = await client.call("our-item", {"id": "mine", "q": "x"})
    assert api.requests() == ["GET /items/c0de%2Fof%20the%20shop?q=x"]
    assert json.loads(text_of(answer)) == "/items/[redacted]?q=x"


async def test_a_gated_call_is_sent_once_a_person_approves(shop, client, api):
    call = asyncio.create_task(client.call("remove", {"id": "7"}))
    await shop[2].asked()
    assert api.seen == []
    await shop[2].approve()
    assert (succeeded(await call), api.requests()) == (True, ["DELETE /items/7"])


async def test_results_are_paged_calls_are_limited_and_each_is_logged(shop, client):
    cut = (await client.call("scarce"))["result"]
    more = await client.call(conventions.READ_RESULT_TOOL, cut["_meta"][conventions.RESULT_META])
    assert (len(cut["content"][0]["text"]), succeeded(more)) == (50, True)
    assert "calls a minute" in failure_of(await client.call("scarce"))

    def outcomes():
        lines = shop[1].log("tool call")
        return [line["outcome"] for line in lines if line.get("tool") == "scarce"]

    await eventually(lambda: outcomes() == ["success", "refused"])


async def test_search_finds_them(rig, shop):
    client = await rig.agent(shop[1], headers={conventions.TOOL_SEARCH_HEADER: "enabled"})
    found = await client.call(conventions.SEARCH_TOOL, {"query": "add a note"})
    assert found["result"]["structuredContent"]["tools"][0]["name"] == "add-note"


@pytest.mark.parametrize(("name", "sent"), [("get", 2), ("post", 1), ("patch", 1)])
async def test_only_a_call_that_is_safe_to_repeat_is_retried(client, api, name, sent):
    assert "HTTP 502" in failure_of(await client.call(name, {"what": 502}))
    assert api.requests() == [f"{name.upper()} /do/502"] * sent


async def test_a_write_is_not_sent_again_when_a_used_connection_is_closed(client, api):
    assert text_of(await client.call("patch", {"what": 204})) == "HTTP 204 No Content"
    assert "outcome is unknown" in failure_of(await client.call("patch", {"what": "hang-up"}))
    assert api.requests() == ["PATCH /do/204", "PATCH /do/hang-up"]


@pytest.mark.parametrize(
    ("name", "status", "then"), [("get", 301, "GET"), ("post", 307, "POST"), ("post", 303, "GET")]
)
async def test_a_redirect_within_the_origin_is_followed(client, api, name, status, then):
    assert succeeded(await client.call(name, {"what": status, "to": "/new"}))
    assert api.requests()[1:] == [f"{then} /new"]


async def test_a_redirect_to_another_origin_is_not(client):
    with Api() as other:
        answer = await client.call("get", {"what": 302, "to": f"{other.url}/x"})
        assert (f"another origin, {other.url}," in failure_of(answer), other.seen) == (True, [])


@pytest.mark.parametrize(("status", "to"), [(303, "/do/429"), (301, "/new")])
async def test_a_redirected_write_is_neither_repeated_nor_called_a_success(client, api, status, to):
    assert "outcome is unknown" in failure_of(await client.call("post", {"what": status, "to": to}))
    assert [each.method for each in api.seen].count("POST") == 1


@pytest.mark.parametrize(
    ("what", "said"),
    [
        (404, 'Tool get: it answered HTTP 404 Not Found: {"error": "as asked"}'),
        (401, "check the credentials in its spec.http.headers"),
        ("swell", "more than 4 MiB"),
        ("loop", "redirected more than 5 times"),
    ],
)
async def test_the_model_reads_why_a_call_failed(client, what, said):
    assert said in failure_of(await client.call("get", {"what": what}))


async def test_a_call_ends_at_its_timeout(client):
    assert "its timeout of 0.1 s" in failure_of(await client.call("slow"))


async def test_an_answer_is_given_as_what_it_is(client):
    assert text_of(await client.call("get", {"what": "latin"})) == "café"
    assert "not text (application/pdf)" in text_of(await client.call("get", {"what": "pdf"}))
    [image] = (await client.call("get", {"what": "png"}))["result"]["content"]
    assert image == {"type": "image", "mimeType": "image/png", "data": "iVBORw=="}


async def test_noop_echoes_and_terminate_marks_its_result(client):
    assert json.loads(text_of(await client.call("deploy", {"app": [1]}))) == {"app": [1]}
    ended = await client.call("terminate", {"response": "Done."})
    assert text_of(ended) == "Done."
    assert ended["result"]["_meta"][conventions.TERMINATE_META] == {"response": "Done."}
    assert '"response" must be given' in failure_of(await client.call("terminate"))


async def test_an_api_that_is_down_shows_so_until_it_is_back_and_an_edit_reaches_the_pod(rig):
    async def state_is(state):
        return (await proxy.status())["servers"][0]["state"] == state

    def manifests(path):
        url = f"http://127.0.0.1:{port}/{path}"
        return entries(http_tool("t", url, spec={"description": path}), agent("a", entry("t")))

    port = free_port()
    servers, agents = manifests("old")
    env = {"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "1"}
    proxy = await rig.proxy(servers, "--agent=a", agents=agents, env=env)
    client = await rig.agent(proxy)
    assert "cannot connect" in failure_of(await client.call("t"))
    assert (await state_is("unreachable"), await client.names()) == (True, ["t"])
    with Api(port) as api:
        await eventually(lambda: state_is("ready"))
        await proxy.reconfigure(*manifests("new"))
        [listed] = (await client.request("tools/list"))["result"]["tools"]
        assert (listed["description"], succeeded(await client.call("t"))) == ("new", True)
        assert api.requests() == ["GET /new"]


def test_a_pod_with_no_such_tool_loads_none_of_it():
    code = "import sys, pillion_runtime.proxy.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pillion_runtime.proxy.methods.tool_relay" in loaded
    assert [name for name in loaded if name.endswith(("declared", "http_tools", "templates"))] == []


_CALLER = """
import json, os, urllib.request as http
base = os.environ["AGENT_MCP_URL"]
print(json.load(http.urlopen(base.removesuffix("mcp") + "agent")))
call = json.dumps({"name": "t", "arguments": {"id": 7}}).encode()
http.urlopen(http.Request(base + "/tools/call", call, {"Content-Type": "application/json"}))
"""


def test_pillion_run_serves_them_with_the_prompt_filled_in(api, tmp_path):
    spec = {"prompt": "Be {{.tone}}.", "parameters": [{"name": "tone", "value": "dry"}]}
    lists = agent("a", entry("t"), outputSchema={"type": "object"}, **spec)
    file = tmp_path / "shop.yaml"
    file.write_text(yaml.safe_dump_all([http_tool("t", api.url + "/items/{id}"), lists]))
    ran = pillion("run", "-f", file, "--agent", "a", "--", sys.executable, "-c", _CALLER)
    assert "'prompt': 'Be dry.'" in ran.stdout
    assert "'outputSchema': {'type': 'object'}" in ran.stdout
    assert api.requests() == ["GET /items/7"]
