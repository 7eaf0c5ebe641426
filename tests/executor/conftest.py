"""An executor's pod as local processes: the real sidecar and, for some modules, the real agent."""

import asyncio
import contextlib
import json
import threading

import mcp_types as types
import pytest

from tests.agent.model import ScriptedModel
from tests.agent.tool_server import ToolServer
from tests.executor.broker import QueryBroker
from tests.support.person import Person
from tests.support.proxy import Proxy

MODEL_KEY = "key-of-the-model"


class Pod:
    """The Agent `writer` has every tool of the server `db`, and `reader` has `read` alone."""

    def __init__(self, stack, folder):
        self.headers, self.released = [], threading.Event()
        tools = dict.fromkeys(("read", "write", "drop"), self._note)
        self.server = ToolServer("both", **tools, echo=self._echo, stall=self._stall).start()
        stack.callback(self.server.stop, wait=False)
        stack.callback(self.released.set)
        reads = types.ToolAnnotations(read_only_hint=True)
        self.server.hints = dict.fromkeys(("read", "echo", "stall"), reads)
        self.model = stack.enter_context(ScriptedModel())
        self.broker = stack.enter_context(QueryBroker(folder))
        self.person = stack.enter_context(Person())
        flags = "--agents=*", *self.broker.flags, self.person.flag
        self.proxy = Proxy(None, *flags, **self.person.options)
        self.broker.be_trusted_beside(self.proxy.config)
        self.config = self._config()
        self.proxy.write_text(json.dumps(self.config))
        stack.enter_context(self.proxy)

    def _config(self):
        server = {
            "name": "db",
            "url": self.server.url,
            "headers": {"Authorization": "from-spec", "X-Spec": "spec", "X-Tenant": "spec"},
            "bearer": "from-login",
            "tools": {"gates": [{"tools": ["drop"]}]},
        }
        model = {
            "name": "default",
            "model": "scripted",
            "url": f"{self.model.url}/v1",
            "headers": {"Authorization": f"Bearer {MODEL_KEY}", "X-Team": "model"},
            "properties": {"temperature": 0.25, "max_tokens": 77},
        }
        writer = {
            "name": "writer",
            "prompt": "Write.",
            "tools": [{"server": "db", "tool": name} for name in self.server.tools],
            "headers": {"db": {"X-Tenant": "agent", "X-Agent": "agent"}},
            "model": {"name": "default", "headers": {"X-Team": "agent"}},
        }
        reader = {"name": "reader", "prompt": "Read.", "tools": [{"server": "db", "tool": "read"}]}
        template = {"text": "Speak {{.tongue}}.", "queryParameters": {"tongue": "language"}}
        poet = {"name": "poet", "template": template, "model": {"name": "default"}}
        agents = [writer, reader, poet]
        return {
            "version": 1,
            "revision": "1",
            "servers": [server],
            "models": [model],
            "agents": agents,
        }

    def _note(self, arguments, headers):
        self.headers.append({**headers, "arguments": arguments})
        return f"noted {arguments}"

    def _echo(self, _, headers):
        return f"you sent {headers['authorization']}"

    async def _stall(self, arguments, headers):
        self._note(arguments, headers)
        while not self.released.is_set():
            await asyncio.sleep(0.02)
        return "released"


@pytest.fixture(scope="module")
def standing_pod(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        pod = Pod(stack, tmp_path_factory.mktemp("broker"))
        yield pod
        assert "internal error" not in pod.proxy.output


@pytest.fixture
def pod(standing_pod):
    standing_pod.headers.clear()
    standing_pod.model.requests.clear()
    standing_pod.released.clear()
    yield standing_pod
    standing_pod.released.set()
