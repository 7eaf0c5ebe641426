"""A real Redis, with its append-only file on, that a test can kill and start again."""

import contextlib

import redis

from tests.support.processes import Process, free_port, require_tool
from tests.support.waiting import wait_until


class RedisServer:
    def __init__(self, folder, host="127.0.0.1", options=()):
        self.port = free_port()
        self.url = f"redis://{host}:{self.port}"
        self.client = redis.Redis(host, self.port, decode_responses=True, protocol=2)
        self._command = (
            *(require_tool("redis-server"), "--port", self.port, "--bind", "127.0.0.1"),
            *([host, "--protected-mode", "no"] if host != "127.0.0.1" else []),
            *("--dir", folder, "--save", "", "--appendonly", "yes", *options),
        )
        self._running = contextlib.ExitStack()

    def start(self):
        self._running.enter_context(Process(*self._command, port=self.port))
        wait_until(lambda: not self.client.info("persistence")["loading"], "Redis's data")

    def kill(self):
        self._running.close()

    def add(self, prompt, stream="agent-tasks", **fields):
        return self.client.xadd(stream, {"prompt": prompt, **fields})

    def entries(self, stream):
        return [fields for _, fields in self.client.xrange(stream)]

    def results(self):
        return self.entries("agent-tasks-results")

    def dead(self):
        return self.entries("agent-tasks-dead")

    def pending(self):
        return self.client.xpending_range("agent-tasks", "agent-workers", "-", "+", 1000)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()
