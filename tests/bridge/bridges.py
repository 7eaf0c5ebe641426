"""A real `pillion bridge`, the servers to put behind it, and a client that hides nothing."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2

from tests.interop.eras import LEGACY, MODERN
from tests.support.processes import PILLION, ROOT, Process, free_port, missing, require_tool
from tests.support.waiting import wait_until

FAULTY = (sys.executable, "-I", "-S", Path(__file__).with_name("faulty_server.py"))
ACCEPT = {"Accept": "application/json, text/event-stream"}
META = "io.modelcontextprotocol/"


def published(name):
    """The command of a server that `install.sh` provides."""
    program = ROOT / f".tools/bridge/bin/mcp-server-{name}"
    if not program.exists():
        missing("what tests/bridge/install.sh installs")
    return (program,) if name in ("git", "time") else (require_tool("node"), program)


def is_running(pid):
    """A process that has exited and that nobody has collected yet does not count."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


class Bridge(Process):
    """Use it with `with`. Each of `variables` is passed on to the server."""

    def __init__(self, command, *flags, variables=None, env=None, launcher=PILLION):
        port, variables = free_port(), {k: str(v) for k, v in (variables or {}).items()}
        self.origin = f"http://127.0.0.1:{port}"
        self.url = f"{self.origin}/mcp"
        self.journal_file = variables.get("JOURNAL")
        flags = "--port", port, "--host", "127.0.0.1", *flags, *(f"--env={n}" for n in variables)
        env = variables | (env or {})
        super().__init__(*launcher, "bridge", *flags, "--", *command, port=port, env=env, cwd=ROOT)

    def health(self):
        return httpx2.get(f"{self.origin}/healthz", verify=False).status_code

    def ready(self):
        wait_until(lambda: self.health() == 200, "the server's first answer")
        return self

    def log(self, message):
        records = (json.loads(line) for line in self.output.splitlines() if line.endswith("}"))
        return [record for record in records if record["message"] == message]

    def journal(self, method):
        """The messages of that method that the faulty server got, or its starts."""
        lines = []
        if os.path.exists(self.journal_file):
            lines = Path(self.journal_file).read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry.get("method") == method]

    def running(self):
        return [start["pid"] for start in self.journal("start") if is_running(start["pid"])]


class Client:
    """Speaks either era by hand."""

    def __init__(self, http, url, version=LEGACY):
        self.http, self.url, self.version = http, url, version
        self.headers = dict(ACCEPT)
        self._ids = itertools.count(1)

    async def initialize(self, name="test", capabilities=None):
        client = {"name": name, "version": "1"}
        offer = {"protocolVersion": self.version, "capabilities": capabilities or {}}
        response = await self.post("initialize", offer | {"clientInfo": client})
        if "mcp-session-id" in response.headers:
            self.headers["Mcp-Session-Id"] = response.headers["mcp-session-id"]
            await self.send(method="notifications/initialized")
        return response

    async def send(self, **message):
        body = {"jsonrpc": "2.0", **message}
        return await self.http.post(self.url, json=body, headers=self.headers)

    def request(self, method, params=None, identifier=None):
        """The arguments for httpx."""
        params, headers = dict(params or {}), dict(self.headers)
        if self.version == MODERN:
            envelope = {f"{META}protocolVersion": MODERN, f"{META}clientCapabilities": {}}
            params["_meta"] = envelope | params.get("_meta", {})
            headers |= {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
            headers |= {"Mcp-Name": params["name"]} if "name" in params else {}
        body = {"jsonrpc": "2.0", "id": identifier or next(self._ids), "method": method}
        return {"url": self.url, "json": body | {"params": params}, "headers": headers}

    async def post(self, *details):
        return await self.http.post(**self.request(*details))

    async def attempt(self, tool, **arguments):
        return await self.post("tools/call", {"name": tool, "arguments": arguments})

    async def call(self, tool, **arguments):
        """What a tool of the faulty server returned."""
        return value(messages(await self.attempt(tool, **arguments))[-1])

    @contextlib.asynccontextmanager
    async def streaming(self, *details):
        """The messages of a request's reply as they come, or with no request of the GET stream."""
        request = self.request(*details) if details else {"url": self.url, "headers": self.headers}
        async with self.http.stream("POST" if details else "GET", **request) as response:
            assert response.headers["content-type"] == "text/event-stream"
            lines = response.aiter_lines()
            yield (json.loads(line[5:]) async for line in lines if line.startswith("data:"))

    async def leave(self):
        return await self.http.delete(self.url, headers=self.headers)


def messages(response):
    if response.headers["content-type"] == "application/json":
        return [response.json()]
    return [json.loads(line[5:]) for line in response.text.split("\n") if line.startswith("data:")]


def value(message):
    return json.loads(message["result"]["content"][0]["text"])


def error(response):
    return messages(response)[-1]["error"]["message"]
