"""What a real proxy lists and finds when search is on."""

import json

from tests.controller.objects import agent as agent_named
from tests.proxy.agents import failure_of, succeeded, text_of, texts_of
from tests.proxy.search.searching import CALL, ON, SEARCH, definitions, found, through
from tests.support.scripted import tool

REPO = {"type": "object", "properties": {"repo": {"type": "string"}, "title": {"type": "string"}}}
TOOLS = (
    tool("create-issue", description="Opens an issue.", inputSchema=REPO, title="New issue"),
    tool("list-issues", description="Lists the issues of a repository."),
    tool("delete-repo", description="Deletes a repository."),
    tool("ping"),
)


async def test_search_replaces_the_aggregate_list_and_takes_any_query(rig):
    server = await rig.server("modern", TOOLS)
    entries = [
        server.entry("git", tools={"alwaysListed": ["pi*"]}),
        server.entry("empty", tools={"deny": ["*"], "alwaysListed": ["*"]}),
    ]
    server.prompts = [{"name": "review"}]
    proxy = await rig.proxy(entries, "--tool-search")
    for era in ("modern", "legacy", "sse"):
        agent = await rig.agent(proxy, era)
        listed = (await agent.request("tools/list"))["result"]["tools"]
        assert [each["name"] for each in listed] == [SEARCH, CALL, "git__ping"]
        assert listed[0]["description"].endswith("these servers: git.")
        best = (await definitions(agent, "open a new issue"))[0]
        assert best == {**TOOLS[0], "name": "git__create-issue"}
        assert succeeded(await agent.call("git__list-issues"))
    assert await agent.names("prompts") == ["git__review"]
    assert len(await agent.names(meta={"pillion.dev/tool-search": "disabled"})) == 4
    direct = await rig.agent(proxy, path="/servers/git/mcp")
    assert await direct.names() == [each["name"] for each in TOOLS]
    assert await found(direct, "delete", headers=ON) == ["delete-repo"]

    for query in ("", " ", '"(AND * NOT', "\0\U0001f600", "x" * 1_000_000, "the"):
        answer = await agent.call(SEARCH, {"query": query})
        assert answer["result"]["structuredContent"] == {"tools": []}
        assert "No tool matches" in texts_of(answer)[1]
    assert (await found(agent, " git__ping "))[0] == "git__ping"
    for limit, count in ((None, 4), (2, 2), ("1", 1), (3.0, 3)):
        answer = await agent.call(SEARCH, {"query": "git", "limit": limit})
        assert len(answer["result"]["structuredContent"]["tools"]) == count
    for limit in (0, 51, -1, 1.5, "many", True, [1]):
        answer = await agent.call(SEARCH, {"query": "git", "limit": limit})
        assert failure_of(answer) == "The argument limit must be a whole number from 1 to 50."
    assert "query must be given" in failure_of(await agent.call(SEARCH))
    assert 'and not "q"' in failure_of(await agent.call(SEARCH, {"q": "git"}))


async def test_search_follows_the_list_the_config_and_the_run(rig):
    server = await rig.server("legacy", TOOLS)

    async def by_tenant(call):
        if tenant := call.http.headers.get("X-Tenant"):
            return {"tools": [tool(f"{tenant}_report")]}
        return None

    server.always["tools/list"] = by_tenant
    overrides = {"allow": ["X-Tenant"]}
    proxy = await rig.proxy([server.entry(overrides=overrides)])
    agent = await rig.agent(proxy)
    assert "Unknown tool" in (await agent.call(SEARCH, {"query": "a"}))["error"]["message"]
    agent.headers |= ON
    assert await found(agent, "merge") == []
    await agent.listen()
    server.tools.append(tool("merge"))
    await server.notify("notifications/tools/list_changed")
    await agent.hears("notifications/tools/list_changed")
    assert await found(agent, "merge") == ["one__merge"]

    for tenant in ("red", "blue"):
        run = {"pillion.dev/overrides": {"one": {"X-Tenant": tenant}}}
        assert await found(agent, "red blue report", meta=run) == [f"one__{tenant}_report"]
    assert await found(agent, "red blue report") == []

    await proxy.reconfigure([server.entry(tools={"deny": ["merge"]})])
    assert await found(agent, "merge") == []
    denied = failure_of(await through(agent, "one__merge"))
    assert denied.replace("one__merge", "") == failure_of(
        await through(agent, "one__marge")
    ).replace("one__marge", "")


async def test_an_agent_finds_its_tools_as_it_is_shown_them(pod):
    partial = {"name": "create-issue", "parameters": [{"name": "repo", "value": "ours"}]}
    entry = {"type": "mcp", "name": "report", "description": "Files a bug.", "partial": partial}
    globs = {"allow": ["one__list-*", "one__ping"], "alwaysListed": ["one__ping"]}
    it = await pod({}, agent_named("a", entry, pillion={"tools": globs}), tools=TOOLS)
    it.agent.headers |= ON
    assert await it.agent.names() == [SEARCH, CALL, "one__ping"]
    [report] = await definitions(it.agent, "bug")
    assert (report["name"], [*report["inputSchema"]["properties"]]) == ("report", ["title"])
    assert await found(it.agent, "delete opens repo") == []
    assert succeeded(await through(it.agent, "report", {"title": "t"}))
    assert it.sent() == [{"title": "t", "repo": "ours"}]


async def test_a_server_named_pillion_keeps_its_tools(rig):
    server = await rig.server("modern", ("search_tools", "call_tool", "echo"))
    agent = await rig.agent(await rig.proxy([server.entry("pillion")]), "modern")
    assert json.loads(text_of(await agent.call(CALL, {"a": 1}))) == ["call_tool", {"a": 1}]
    agent.headers |= ON
    assert await agent.names() == [SEARCH, CALL]
    assert await found(agent, "search") == [SEARCH]
    for name in ("search_tools", "call_tool", "echo"):
        assert json.loads(text_of(await through(agent, f"pillion__{name}"))) == [name, {}]
