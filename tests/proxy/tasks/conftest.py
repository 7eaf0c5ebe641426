"""A scripted server whose tools run as tasks that the test moves on."""

import pytest

from pillion_core.mcp.protocol import TASKS_EXTENSION
from tests.support.scripted import CAPABILITIES, MODERN, text

WITH_TASKS = {"extensions": {TASKS_EXTENSION: {}}}
QUESTION = {"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": {}}}


class Jobs:
    def __init__(self, server):
        self.server = server
        self.states = {}
        self.interval_ms = 100
        server.always |= {
            "server/discover": self._discover,
            "tools/call": self._create,
            "tasks/get": self._get,
        }

    def set(self, status, job="job-1", **fields):
        stamps = dict.fromkeys(("createdAt", "lastUpdatedAt"), "2026-12-01T00:00:00Z")
        pace = {"ttlMs": None, "pollIntervalMs": self.interval_ms}
        self.states[job] = {"taskId": job, "status": status, **stamps, **pace, **fields}
        return self.states[job]

    def finish(self, words, job="job-1", **fields):
        self.set("completed", job, result=text(words), **fields)

    def asked(self, method):
        return [call.params["taskId"] for call in self.server.got(method)]

    async def _discover(self, call):
        return {"supportedVersions": [MODERN], "capabilities": CAPABILITIES | WITH_TASKS}

    async def _create(self, call):
        return {"resultType": "task", **self.set("working", f"job-{len(self.states) + 1}")}

    async def _get(self, call):
        return self.states.get(call.params["taskId"]) or call.error(-32602, "no such task")


async def started(agent, name="one__echo", **options):
    return (await agent.call(name, **options))["result"]["taskId"]


async def about(agent, identifier, method="tasks/get", *, meta=None, **params):
    return await agent.request(method, {"taskId": identifier, **params}, meta=meta)


def is_unknown(answer):
    return answer["error"]["code"] == -32602 and "Unknown task" in answer["error"]["message"]


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    """Where the proxies keep their key, in place of the user's own folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
async def jobs(rig):
    return Jobs(await rig.server("modern", ("echo", "other")))
