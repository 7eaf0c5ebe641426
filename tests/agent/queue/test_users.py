"""A task that names a user, from the queue to a server, through the real proxy."""

import pytest
from click.testing import CliRunner

from pillion_cli.main import main
from pillion_core import log
from pillion_runtime.agent import task
from pillion_runtime.agent.errors import PermanentError
from tests.agent.model import Say, call, fail, steps
from tests.proxy.rules.test_last_release import last_release  # noqa: F401
from tests.support.proxy import Proxy
from tests.support.user_broker import UserBroker
from tests.support.waiting import eventually

JWT = "head.claims.the-signature"


def whoami(_, headers):
    return headers["authorization"].split(".")[1]


def script(request):
    if request.prompt.startswith("fail"):
        return fail(400, f"cannot answer {request.prompt}")
    if request.prompt.startswith("repeat"):
        return Say(request.prompt)
    return steps(call(*[(name, {}) for name in request.tools]))(request)


async def test_each_task_acts_for_its_user_whose_jwt_is_kept_nowhere(
    model, store, tool_server, new_worker, capfd, monkeypatch
):
    monkeypatch.setattr(log, "_threshold", log.LEVELS["debug"])
    server, model.script = tool_server(whoami=whoami), script
    entry = {"name": "s", "url": server.url, "identity": {"mode": "perUser"}}
    async with UserBroker().running() as broker:
        ann, bob = broker.jwt("ann", email="ann@example.com"), broker.jwt("bob")
        newcomer = broker.jwt("newcomer")
        broker.log_in("ann", "bob")
        tasks = {
            "ann": store.add("x", user_jwt=ann),
            "bob": store.add("x", user_jwt=f"Bearer {bob}\r\n"),
            "newcomer": store.add("x", user_jwt=newcomer),
            "repeating": store.add(f"repeat {ann}", user_jwt=ann),
            "failing": store.add(f"fail {ann}", user_jwt=ann),
            "forged": store.add("x", user_jwt=JWT),
            "nobody": store.add("x", user="ann"),
        }
        with Proxy([entry], broker.flag, env=broker.env) as proxy:
            broker.be_trusted_beside(proxy.config)
            new_worker(AGENT_MCP_URL=f"{proxy.url}/mcp", AGENT_MAX_RETRIES="0")
            await eventually(lambda: len(store.results() + store.dead()) == len(tasks))
            logged = await proxy.call_lines(3)
            written = proxy.output + capfd.readouterr().err + str(store.results() + store.dead())
    ends = {end["task_id"]: end for end in store.results() + store.dead()}
    results = {name: ends[id].get("result") for name, id in tasks.items()}
    assert (results["ann"], results["bob"]) == ("ann", "bob")
    assert broker.link("newcomer", "s") in results["newcomer"]
    assert results["repeating"] == "repeat [redacted]"
    assert ends[tasks["failing"]]["prompt"] == "fail [redacted]"
    assert "its signature is wrong" in ends[tasks["forged"]]["error"]
    assert "check the task's user_jwt" in ends[tasks["nobody"]]["error"]
    assert not any(jwt in written for jwt in (ann, bob, newcomer, JWT))
    assert store.entries("agent-tasks") == []
    users = {line["user"]: (line["user_issuer"], line.get("user_name")) for line in logged}
    assert users["ann"] == ("https://issuer.test", "ann@example.com")
    assert users.keys() == {"ann", "bob", "newcomer"}


async def test_a_jwt_goes_to_nothing_but_a_sidecar(model, new_agent, tool_server):
    server = tool_server()
    for agent in (new_agent({"s": server}), new_agent(AGENT_MCP_URL=server.url)):
        with pytest.raises(PermanentError, match=r"user_jwt: .* Pillion sidecar"):
            await agent.ask(user=JWT)
    assert model.requests == []


@pytest.mark.long
async def test_the_last_releases_sidecar_gets_no_jwt_to_pass_on(
    new_agent,
    tool_server,
    last_release,  # noqa: F811
):
    server = tool_server()
    with Proxy([{"name": "s", "url": server.url}], env=last_release) as proxy:
        agent = new_agent(AGENT_MCP_URL=f"{proxy.url}/mcp", AGENT_MAX_TOOL_LIST_CHARACTERS="0")
        with pytest.raises(PermanentError, match="too old to act for a user"):
            await agent.ask(user=JWT)
        assert await agent.ask("x") == "found x"
    assert "pillion.dev" not in str(server.calls)


@pytest.mark.parametrize("given", [b"", b"ann", b"a.b.", b"\xff", JWT.encode() + b"x" * 20_000])
def test_what_is_no_jwt_fails_the_task_and_is_not_quoted(given):
    with pytest.raises(PermanentError, match=r"^user_jwt: [\w ,-]+$"):
        task.parse({b"prompt": b"x", b"user_jwt": given})


def test_submit_takes_the_user_from_a_file_or_a_variable(store, tmp_path):
    def run(*arguments, **variables):
        env = {"TASK_QUEUE_URL": store.url, **variables}
        return CliRunner().invoke(main, ["agent", *arguments], env=env)

    file = tmp_path / "jwt"
    file.write_text(f"{JWT}\r\n", encoding="utf-16")
    run("submit", "x", f"--user-file={file}")
    run("submit", "x", PILLION_USER=JWT)
    assert "go after it" in run(f"--user-file={file}", "submit", "x").stderr
    assert "need --prompt" in run(PILLION_USER=JWT).stderr
    assert store.entries("agent-tasks") == [{"prompt": "x", "user_jwt": JWT}] * 2
