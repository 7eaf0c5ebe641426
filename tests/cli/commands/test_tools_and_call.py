import json

import pytest

from pillion_cli.local import local_proxy
from pillion_core import config
from pillion_runtime.samples import app, background
from tests.cli.invoking import data, invoke
from tests.support.processes import free_port


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    description = tmp_path_factory.mktemp("tools") / "description"
    description.write_text("Search\x1b[2J docs.\nSecond line.")
    with background.serving(app.build("docs", description_file=description)) as origin:
        docs = config.ServerConfig(
            "docs",
            url=f"{origin}/mcp",
            tools=config.ToolPolicy(read_only=True),
            limits=config.Limits(calls_per_minute=500),
        )
        down = config.ServerConfig("down", url=f"http://127.0.0.1:{free_port()}/mcp")
        with local_proxy.start(config.build([docs, down]), ["--log-level=error"]) as proxy:
            yield f"http://127.0.0.1:{proxy.port}/mcp"


def test_tools_lists_what_is_there_and_explains_what_is_not(url):
    result = invoke("tools", env={"AGENT_MCP_URL": url})
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert r"docs__search query Search\x1b[2J docs." in lines
    assert any(line.startswith("add_note docs ") and "readOnly" in line for line in lines)
    assert any(line.startswith("docs ready callsPerMinute=500") for line in lines)
    assert any(line.startswith("down unreachable") for line in lines)


@pytest.mark.parametrize(
    ("path", "name"),
    [("", "docs__search"), ("/sse/", "docs__search"), ("/servers/docs/mcp", "search")],
)
def test_any_of_the_proxys_urls_will_do(url, path, name):
    assert data("tools", "--url", url.removesuffix("/mcp") + path)["tools"][0]["name"] == name


def test_a_result_cannot_act_on_the_terminal_and_is_whole_as_json(url):
    arguments = json.dumps({"query": "a\x1b[2J\nb"})
    result = invoke("call", "docs__search", arguments, "--url", url)
    assert result.stdout == "docs results for a\\x1b[2J\nb\n"
    whole = data("call", "docs__search", arguments, "--url", url)
    assert whole["structuredContent"] == {"result": "docs results for a\x1b[2J\nb"}


def test_ordinary_text_is_printed_as_it_is(url):
    text = "10\u00a0km \U0001f469\u200d\U0001f527"
    result = invoke("call", "docs__search", json.dumps({"query": text}), "--url", url)
    assert result.stdout == f"docs results for {text}\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_arguments_come_from_a_file_as_windows_saves_it(url, encoding):
    saved = '{\r\n"query": "pods"\r\n}\r\n'.encode(encoding)
    result = invoke("call", "docs__search", "-", "--url", url, input=saved)
    assert result.stdout == "docs results for pods\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["docs__search"], "query"),
        (["docs__add_note", '{"text": "x"}'], "docs__add_note"),
        (["docs__wait", '{"seconds": 60}', "--timeout=1"], "within 1 s"),
    ],
)
def test_a_failed_call_exits_with_1_and_says_why(url, arguments, cause):
    result = invoke("call", *arguments, "--url", url)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    "text", ["query=pods", "[1]", "{", '{"a":' * 100_000, " " * (5 << 20)], ids=range(5)
)
def test_arguments_that_are_no_object_are_refused(url, text):
    result = invoke("call", "docs__search", "-", "--url", url, input=text)
    assert result.exit_code == 2
    assert "ARGS must be a JSON object" in result.stderr


def test_no_proxy_or_something_else_at_the_url_is_one_clear_line():
    assert "no proxy at" in invoke("tools", "--url", f"http://127.0.0.1:{free_port()}").stderr
    assert "must look like" in invoke("tools", "--url", "localhost:7411").stderr
    with background.serving(app.build("docs")) as origin:
        assert "not as a Pillion proxy" in invoke("tools", "--url", origin).stderr
    assert "need --pod" in invoke("tools", "-n", "team-a").stderr
