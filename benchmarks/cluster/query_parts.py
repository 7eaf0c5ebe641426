"""For the benchmark of Queries: executors to kill, what they call, and a record of every ending."""

import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote_plus

from pillion_kube.resources.query import FINAL_PHASES
from tests.apiserver.broker.parts import Broker
from tests.apiserver.queries.parts import Askers
from tests.support.processes import PILLION, Process, free_port, is_listening

MODEL_SECONDS = 0.05


class World(ThreadingHTTPServer):
    """A model that books each input that starts with "write", and the ledger of that tool."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked_at: dict[str, float] = {}
        self.ledger: Counter[str] = Counter()
        self._booking = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """Killed executors leave in the middle of requests."""

    def book(self, entry: str) -> dict[str, Any]:
        with self._booking:
            self.ledger[entry] += 1
        return {"booked": entry}

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        text = next(each["content"] for each in request["messages"] if each["role"] == "user")
        self.asked_at.setdefault(text, time.monotonic())
        time.sleep(MODEL_SECONDS)
        message, reason = {"role": "assistant", "content": f"answer to {text}"}, "stop"
        if text.startswith("write") and request["messages"][-1]["role"] == "user":
            function = {"name": "book", "arguments": json.dumps({"entry": text})}
            calls = [{"id": "call", "type": "function", "function": function}]
            message, reason = {"role": "assistant", "tool_calls": calls}, "tool_calls"
        usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
        return {"choices": [{"message": message, "finish_reason": reason}], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: World

    def do_GET(self) -> None:
        self._answer({"object": "list", "data": [{"id": "small"}]})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/ledger/"):
            self._answer(self.server.book(unquote_plus(self.path.removeprefix("/ledger/"))))
        else:
            self._answer(self.server.complete(json.loads(body)))

    def _answer(self, value: dict[str, Any]) -> None:
        data = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None: ...


class Executor:
    """A pod's sidecar and agent. Each is started again at once when it is killed."""

    def __init__(self, team: Askers, name: str, broker: Broker, root: Path) -> None:
        self.name, self._port, self._health = name, free_port(), free_port()
        (folder := root / name).mkdir()
        for file, data in (team.files() | {"token": team.executor(name).token.encode()}).items():
            (folder / file).write_bytes(data)
        self._flags = (
            *(f"--config={folder}/config.json", f"--port={self._port}", "--agents=*"),
            *(f"--broker-url={broker.url}", f"--broker-token={folder}/token"),
            f"--admin-port={free_port()}",
        )
        self._sidecar, self._agent = self._start_sidecar(), self._start_agent()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._agent.__exit__()
        self._sidecar.__exit__()

    def is_ready(self) -> bool:
        assert self._agent.popen.poll() is None and self._sidecar.popen.poll() is None
        return is_listening(self._port) and is_listening(self._health)

    def kill(self, with_sidecar: bool) -> None:
        if with_sidecar:
            self._sidecar.__exit__()
        self._agent.__exit__()
        if with_sidecar:
            self._sidecar = self._start_sidecar()
        self._agent = self._start_agent()

    def _start_sidecar(self) -> Process:
        return Process(*PILLION, "proxy", *self._flags)

    def _start_agent(self) -> Process:
        self.started_at = time.time()
        url = f"http://127.0.0.1:{self._port}/mcp"
        variables = {"AGENT_MCP_URL": url, "AGENT_HEALTH_PORT": str(self._health)}
        return Process(*PILLION, "agent", "--queries", env=variables)


class Endings:
    """Watches new Queries. `of` has, for each, every status stored from its first final one on."""

    def __init__(self, team: Askers) -> None:
        self.of: dict[str, list[dict[str, Any]]] = {}
        self._runs: dict[str, dict[str, Any]] = {}
        self._team, self._is_over = team, False
        version = team.api.get(team.queries, params={"limit": 1}).json()["metadata"]
        self._thread = threading.Thread(target=self._watch, args=[version["resourceVersion"]])

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        self._thread.join()

    def busy(self, since: float) -> set[str]:
        """The pods that hold a Query which they took after that time."""
        return {run["pod"] for run in list(self._runs.values()) if run["startedAt"] > since}

    def _watch(self, version: str) -> None:
        while not self._is_over:
            query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 2}
            with self._team.api.stream("GET", self._team.queries, params=query) as events:
                for line in events.iter_lines():
                    body = json.loads(line)["object"]
                    version = body["metadata"]["resourceVersion"]
                    self._note(body["metadata"]["name"], body.get("status") or {})

    def _note(self, name: str, status: dict[str, Any]) -> None:
        self._runs.pop(name, None)
        if status.get("phase") == "running":
            self._runs[name] = status["pillion"]["run"]
        if status.get("phase") in FINAL_PHASES or name in self.of:
            self.of.setdefault(name, []).append(status)
