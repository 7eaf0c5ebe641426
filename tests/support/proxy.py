"""A real `pillion proxy` process, and its config file."""

import json
import tempfile
from pathlib import Path

import httpx2

from tests.support.processes import PILLION, Process, free_port
from tests.support.waiting import eventually


class Proxy(Process):
    """Use it with `with`. Servers and agents are entries of config.json; None writes no file."""

    def __init__(self, servers, *arguments, agents=(), **options):
        self._folder = tempfile.TemporaryDirectory()
        self.config = Path(self._folder.name, "config.json")
        self._revision = 0
        if servers is not None:
            self.write(servers, agents)
        port, admin_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.admin_url = f"http://127.0.0.1:{admin_port}"
        command = ["proxy", "--config", self.config, "--port", port, "--admin-port", admin_port]
        super().__init__(*PILLION, *command, *arguments, port=admin_port, **options)

    def write(self, servers, agents=()):
        self._revision += 1
        config = {"version": 1, "revision": str(self._revision)}
        self.write_text(json.dumps({**config, "servers": servers, "agents": list(agents)}))

    def write_text(self, text):
        scratch = self.config.with_suffix(".new")
        scratch.write_text(text)
        scratch.replace(self.config)

    async def reconfigure(self, servers, agents=()):
        async def loaded():
            return (await self.status())["config"]["revision"] == str(self._revision)

        self.write(servers, agents)
        await eventually(loaded, "the new config")

    async def status(self):
        return (await _get(f"{self.url}/status")).json()

    async def metrics(self):
        """Each sample's value, by its line's text up to the value."""
        lines = (await _get(f"{self.admin_url}/metrics")).text.splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def log(self, message):
        records = (json.loads(line) for line in self.output.splitlines())
        return [record for record in records if record["message"] == message]

    async def call_lines(self, count):
        """A call is logged just after its answer has left."""
        await eventually(lambda: len(self.log("tool call")) >= count)
        return self.log("tool call")

    def __exit__(self, *details):
        super().__exit__(*details)
        self._folder.cleanup()


async def _get(url):
    async with httpx2.AsyncClient(verify=False, timeout=30) as client:
        return await client.get(url)
