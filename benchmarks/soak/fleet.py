"""The servers' processes, and the proxy's config for them."""

import asyncio
import contextlib
import sys
from pathlib import Path

from benchmarks.programs import CORES, Program
from benchmarks.soak import work
from benchmarks.soak.plan import Plan, Server
from pillion_core.config import Gate, Identity, Rule, ServerConfig, ToolPolicy
from tests.support.processes import free_port, is_listening

# The soak times nothing, so its processes may run wherever there is room.
ANY_CORE = ",".join(map(str, CORES))
RULES = (
    Rule('args.intent != "forbidden"', (work.WRITE,)),
    Rule('args.user == "" || args.user == user.sub', (work.WRITE,)),
)
GATES = (
    Gate((work.WRITE,), 'args.intent == "approve" || args.intent == "deny"'),
    Gate((work.WRITE,), 'args.intent == "ignore"', timeout=2),
)


class Fleet(contextlib.AbstractContextManager["Fleet"]):
    """Owns the HTTP servers, which are killed in turn, and the bridges, which must last."""

    def __init__(self, plan: Plan, ledger: Path) -> None:
        self._plan, self._ledger = plan, ledger
        self._hosted = {server.process: server for server in plan.servers}
        self._ports = {name: free_port() for name in self._hosted}
        self._tokens: dict[tuple[str, int], str] = {}
        self.processes = {name: self._start(name) for name in self._hosted}
        self.bridges = [name for name, each in self._hosted.items() if each.reply == "stdio"]
        self.killable = [name for name in self._hosted if name not in self.bridges]

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.__exit__()

    def restart(self, name: str) -> None:
        self.processes[name].stop()
        self.processes[name] = self._start(name)

    async def until_up(self, *names: str) -> None:
        async with asyncio.timeout(300):
            while not all(is_listening(self._ports[name]) for name in names or self._ports):
                await asyncio.sleep(0.05)

    def url(self, server: Server) -> str:
        path = "mcp" if server.reply == "stdio" else f"{server.era}/{server.reply}/{server.name}"
        return f"http://127.0.0.1:{self._ports[server.process]}/{path}"

    def config(self, generation: int, revision: int) -> list[ServerConfig]:
        """A new generation has new tokens. A new revision changes a header, which ends sessions."""
        return [
            ServerConfig(
                server.name,
                url=self.url(server),
                transport="sse" if server.reply == "sse" else "http",
                headers={"X-Revision": str(revision)},
                bearer=None if server.is_per_user else self._token(server, generation),
                identity=Identity("exchange") if server.is_per_user else None,
                tool_call_timeout=self._plan.call_timeout,
                tools=ToolPolicy(rules=RULES, gates=GATES if self._plan.has_broker else ()),
            )
            for server in self._plan.servers
        ]

    def _token(self, server: Server, generation: int) -> str:
        # A bridge's key is fixed when it starts.
        key = server.name, 0 if server.reply == "stdio" else generation
        return self._tokens.setdefault(key, work.credential(*key))

    def _start(self, name: str) -> Program:
        server, port = self._hosted[name], self._ports[name]
        env: dict[str, str] = {}
        command = [sys.executable, "-m", "benchmarks.soak.http_server", port]
        if server.reply == "stdio":
            command = [
                *(sys.executable, "-m", "pillion_runtime.bridge", "--host=127.0.0.1"),
                *(
                    f"--port={port}",
                    "--secret=SERVER_TOKEN",
                    # Clients vanish here several times a second, and each keeps its place until
                    # the next reload.
                    "--max-sessions=64",
                    *["--shared"] * (server.era == "modern"),
                ),
                *("--", sys.executable, "-S", "-m", "benchmarks.soak.stdio_server"),
                *(server.name, server.era),
            ]
            env["PILLION_BRIDGE_KEY"] = self._token(server, 0)
            env["SERVER_TOKEN"] = work.credential("own", 0)
        return Program(*command, self._ledger, port=port, core=ANY_CORE, **env)
