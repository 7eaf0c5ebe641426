"""The proxies that stand for pods: one with every server, and one that serves each Agent."""

import contextlib
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import click
from msgspec.structs import replace

from pillion_cli.console import call_log, views
from pillion_cli.console.local.held_calls import HeldCalls
from pillion_cli.local import local_proxy
from pillion_cli.local.local_proxy import LocalProxy
from pillion_cli.local.questions import Questions
from pillion_core import config, server_list

ALL_SERVERS = "all-servers"
MAX_CALLS = 500
# The page shows what these lines would say.
_ROUTINE = (b'"level":"info"', b'"level":"warning"')


@dataclass(frozen=True)
class Endpoint:
    """What stands for one pod."""

    pod: str
    agent: str | None
    url: str
    proxy: LocalProxy


def pod_of(agent: str | None) -> str:
    return f"agent-{agent}" if agent else ALL_SERVERS


class Proxies:
    """Owns the endpoints, and the calls that their proxies hold or have logged."""

    def __init__(self, namespace: str, on_call: Callable[[views.Call], None]) -> None:
        self._namespace, self._on_call = namespace, on_call
        self._running: list[LocalProxy] = []
        self._calls: deque[views.Call] = deque(maxlen=MAX_CALLS)
        self.endpoints: dict[str, Endpoint] = {}
        self.held = HeldCalls(namespace)

    @contextlib.contextmanager
    def running(self, rendered: config.Config) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            plain = stack.enter_context(self._launched(rendered, []))
            self._add(None, plain, server_list.aggregate_url(plain.port))
            if rendered.agents:
                # A proxy that serves Agents has no route with every server, so it takes a second.
                shared = stack.enter_context(self._launched(rendered, ["--agents=*"]))
                for agent in rendered.agents:
                    url = f"http://127.0.0.1:{shared.port}/agents/{agent.name}/mcp"
                    self._add(agent.name, shared, url)
            for proxy in self._running:
                local_proxy.wait_until_healthy(proxy)
            yield

    def reconfigure(self, rendered: config.Config) -> None:
        for proxy in self._running:
            proxy.reconfigure(rendered)

    def calls(self) -> list[views.Call]:
        return sorted(self._calls.copy(), key=lambda call: call.at, reverse=True)

    def _add(self, agent: str | None, proxy: LocalProxy, url: str) -> None:
        self.endpoints[pod_of(agent)] = Endpoint(pod_of(agent), agent, url, proxy)

    @contextlib.contextmanager
    def _launched(self, rendered: config.Config, flags: Sequence[str]) -> Iterator[LocalProxy]:
        flags = [*flags, "--log-level=info"]
        with (
            Questions() as asked,
            local_proxy.launch(rendered, flags, asked.proxy_end, subprocess.PIPE) as proxy,
            self.held.asked_on(asked, pod_of),
        ):
            threading.Thread(target=self._read_log, args=(proxy,), daemon=True).start()
            self._running.append(proxy)
            yield proxy

    def _read_log(self, proxy: LocalProxy) -> None:
        assert proxy.process.stderr
        with proxy.process.stderr as lines:
            for line in lines:
                if call := call_log.parse(line, self._namespace, ""):
                    self._calls.append(replace(call, pod=pod_of(call.agent)))
                    self._on_call(call)
                elif not any(level in line for level in _ROUTINE):
                    # A closed stderr must not end the reading, or the proxy would block on its log.
                    with contextlib.suppress(OSError):
                        click.echo(line, err=True, nl=False)
