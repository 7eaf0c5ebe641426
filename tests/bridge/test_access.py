"""Who may call the bridge, and what its server gets."""

import os
import stat
import sys

import httpx2
import pytest

from pillion_core.errors import PillionError
from pillion_runtime.bridge.command import BASE_VARIABLES
from pillion_runtime.bridge.listening import EVERYWHERE, host_for
from tests.bridge.bridges import FAULTY, Client
from tests.support.processes import PILLION, pillion, require_tool
from tests.support.waiting import eventually

KEY = "the-key-of-the-bridge"


async def test_every_request_needs_the_key_except_the_health_check(faulty, http):
    bridge = faulty(env={"PILLION_BRIDGE_KEY": f"{KEY}\n"}).ready()
    client = Client(http, bridge.url)
    client.headers |= {"Authorization": f"bearer {KEY}", "Host": "memory.team-a.svc"}
    await client.initialize()
    for wrong in ("", KEY, f"Basic {KEY}", f"Bearer {KEY[:-1]}", f"Bearer {KEY}x"):
        for verb in ("POST", "GET", "DELETE"):
            headers = client.headers | {"Authorization": wrong}
            assert (await http.request(verb, bridge.url, headers=headers)).status_code == 401
    assert "PILLION_BRIDGE_KEY" not in await client.call("environment")
    assert KEY not in bridge.output


async def test_without_a_key_web_pages_are_kept_out(faulty, connect):
    client = await connect(faulty())
    usual = client.headers
    for header, text, status in (
        ("Origin", "https://example.com", 403),
        ("Origin", "http://127.0.0.1.example.com", 403),
        ("Host", "example.com", 421),
        ("Content-Type", "text/plain", 415),
        ("Origin", "http://localhost:6274", 200),
    ):
        client.headers = usual | {header: text}
        assert (await client.attempt("count")).status_code == status


@pytest.mark.parametrize(
    ("asked", "has_key", "host"),
    [
        (None, False, "127.0.0.1"),
        (None, True, EVERYWHERE),
        (" LocalHost", False, "127.0.0.1"),
        ("[::1]", False, "::1"),
        ("0.0.0.0", True, "0.0.0.0"),
    ],
)
def test_the_address_follows_from_the_key(asked, has_key, host):
    assert host_for(asked, has_key) == host


@pytest.mark.parametrize("asked", ["0.0.0.0", "::", "192.0.2.1", "", "example.com"])
def test_without_a_key_only_loopback_is_allowed(asked):
    with pytest.raises(PillionError):
        host_for(asked, has_key=False)


async def test_the_server_gets_only_its_own_variables(faulty, connect, tmp_path):
    env = {"PILLION_BRIDGE_KEY": "", "NEIGHBOURS_TOKEN": "x", "LANG": "C.UTF-8"}
    env["NODE_EXTRA_CA_CERTS"] = "/company-ca.pem"
    flags = "--cwd", tmp_path, "--env=UNSET"
    bridge = faulty(*flags, variables={"GREETING": "a $b; 'c'"}, env=env)
    client = await connect(bridge)
    got = await client.call("environment")
    assert got.keys() - {*BASE_VARIABLES} == {"GREETING", "JOURNAL"}
    assert (got["GREETING"], got["PATH"]) == ("a $b; 'c'", os.environ["PATH"])
    assert got["NODE_EXTRA_CA_CERTS"] == "/company-ca.pem"
    assert await client.call("cwd") == str(tmp_path)
    assert bridge.log("a variable for the server is not set")[0]["name"] == "UNSET"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
async def test_the_server_cannot_read_the_bridges_environment(faulty, connect):
    # Without its capabilities, root is held to the same rule as any other user.
    as_user = (require_tool("setpriv"), "--bounding-set=-all") if os.getuid() == 0 else ()
    bridge = faulty(launcher=(*as_user, *PILLION))
    client = await connect(bridge)
    assert await client.call("can_read_environment", pid="self")
    assert not await client.call("can_read_environment", pid=bridge.popen.pid)


async def test_a_socket_is_served_kept_from_a_second_bridge_and_replaced_when_stale(
    spawn, tmp_path_factory
):
    path = tmp_path_factory.mktemp("s") / "mcp.sock"
    command = sys.executable, "-m", "pillion_runtime.bridge", "--socket", path

    async def served(mode, *flags):
        bridge = spawn(*command, *flags, "--", *FAULTY)
        await eventually(lambda: "the server is ready" in bridge.output)
        assert stat.S_IMODE(path.stat().st_mode) == mode
        transport = httpx2.AsyncHTTPTransport(uds=str(path), verify=False)
        async with httpx2.AsyncClient(transport=transport) as http:
            client = Client(http, "http://any-name/mcp")
            await client.initialize()
            assert await client.call("count") == 1
        return bridge

    killed = await served(0o600)
    assert "Address already in use" in pillion("bridge", "--socket", path, "--", *FAULTY).stderr
    killed.stop()
    stopped = await served(0o660, "--socket-mode=660")
    stopped.popen.terminate()
    assert stopped.popen.wait() == 0
    assert not path.exists()


async def test_a_malformed_request_is_refused_and_never_reaches_the_server(faulty, connect):
    bridge = faulty()
    client = await connect(bridge)
    headers = client.headers | {"Content-Type": "application/json"}
    for body in (b"", b"{", b"[]", b"\xff", b'{"jsonrpc": "2.0", "id": {}, "method": "ping"}'):
        assert (
            await client.http.post(bridge.url, content=body, headers=headers)
        ).status_code == 400
    pretty = b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": 1,\r\n"method": "ping", "params": {"a": [\n]}}'
    assert (await client.http.post(bridge.url, content=pretty, headers=headers)).json()["id"] == 1
    assert [entry["params"] for entry in bridge.journal("ping")] == [{"a": []}]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "either --port or --socket"),
        (["--port=0", "--socket=s"], "either --port or --socket"),
        (["--port=0", "--env=TOKEN=hunter2"], "give only a name"),
        (["--port=0", "--secret=PILLION_BRIDGE_KEY"], "may not have PILLION_BRIDGE_KEY"),
    ],
)
def test_a_wrong_command_line_names_the_fix(flags, message):
    ended = pillion("bridge", *flags, "--", *FAULTY)
    assert ended.returncode == 2
    assert message in ended.stderr
    assert "hunter2" not in ended.stderr
