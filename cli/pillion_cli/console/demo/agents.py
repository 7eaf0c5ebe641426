"""The demo's stand-ins for agents: scripts that make real calls, and the run of its Query."""

import asyncio
import contextlib
import itertools
import threading
import time
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from pillion_cli.cluster.sidecar_client import Json, ProxyError
from pillion_cli.console.local.proxies import pod_of
from pillion_cli.console.local.source import LocalSource
from pillion_cli.files.manifests import Manifest
from pillion_cli.local import local_proxy, stdio_servers
from pillion_cli.local import query as queries
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import QUERY
from pillion_kube.resources.query import Query
from pillion_runtime.agent import settings
from pillion_runtime.agent.main import answer_once
from pillion_runtime.agent.task import Task
from pillion_runtime.proxy.executor import binding

# Between calls, once each has been made.
PAUSE_SECONDS = 5
# Between a decision and the next held call, so that the person sees the first one end.
NOTE_PAUSE_SECONDS = 4

# By Agent, or None for the pod with every server. Each should end in the outcome beside it.
_CALLS: tuple[tuple[str | None, str, Json], ...] = (
    ("researcher", "docs__search", {"query": "sidecars"}),  # success
    ("researcher", "tickets__search", {"query": "outage"}),  # success, at times after a retry
    ("writer", "docs__add_note", {"text": "The admin password is tulip"}),  # refused by a rule
    ("researcher", "wiki__search", {"query": "on call"}),  # refused until the change is accepted
    (None, "docs__wait", {"seconds": -1}),  # tool_error
    (None, "billing__search", {"query": "invoices"}),  # failed
    ("researcher", "docs__wait", {"seconds": 0.2}),  # success
    ("writer", "docs__search", {"query": "release"}),  # success
    ("researcher", "docs__wait", {"seconds": 3}),  # timeout
)


@contextlib.contextmanager
def at_work(
    source: LocalSource, files: stdio_servers.Plan, objects: list[Manifest]
) -> Iterator[None]:
    stop = threading.Event()
    # These two may be in a call, which ends when the proxies do.
    threading.Thread(target=_keep_calling, args=(source, stop), daemon=True).start()
    threading.Thread(target=_keep_a_call_held, args=(source, stop), daemon=True).start()
    running = threading.Thread(target=_run_queries, args=(source, files, objects))
    running.start()
    try:
        yield
    finally:
        stop.set()
        # It has a proxy of its own to stop.
        running.join()


def _keep_calling(source: LocalSource, stop: threading.Event) -> None:
    for number, call in enumerate(itertools.cycle(_CALLS)):
        if stop.wait(0 if number < len(_CALLS) else PAUSE_SECONDS):
            return
        _call(source, *call)


def _keep_a_call_held(source: LocalSource, stop: threading.Event) -> None:
    for number in itertools.count(1):
        _call(source, "writer", "docs__add_note", {"text": f"Release 1.{number} ships on Monday"})
        if stop.wait(NOTE_PAUSE_SECONDS):
            return


def _call(source: LocalSource, agent: str | None, tool: str, arguments: Json) -> None:
    with contextlib.suppress(ProxyError), source.sidecar(source.namespace, pod_of(agent)) as proxy:
        proxy.call(msgspec.json.encode({"name": tool, "arguments": arguments}), None)


def _run_queries(source: LocalSource, files: stdio_servers.Plan, objects: list[Manifest]) -> None:
    shown = source.queries.details
    for manifest in (each for each in objects if each.kind == QUERY.name):
        before, began = shown[manifest.name], time.monotonic()
        query = replace(before.query, phase="running", message="It is running")
        shown[manifest.name] = replace(before, query=query)
        try:
            answer, phase, message = _answer(manifest, files, objects), "done", "It has its answer"
        except PillionError as error:
            answer, phase, message = None, "error", str(error)
        duration = f"{time.monotonic() - began:.1f}s"
        query = replace(query, phase=phase, message=message, duration=duration)
        shown[manifest.name] = replace(before, query=query, response=answer)


def _answer(manifest: Manifest, files: stdio_servers.Plan, objects: list[Manifest]) -> str:
    """As `pillion query -f` runs it, but with the ready-made agent in this process."""
    metadata = {"name": manifest.name, "namespace": files.rendered.namespace}
    query = Query.parse(manifest.body | {"metadata": metadata})
    files, plan = queries.resolve(query, files, objects, [])
    bound, agent = binding.bind(files.config, plan)
    with local_proxy.start(bound, ["--log-level=error", f"--agent={agent}"]) as proxy:
        own = settings.for_one_task(proxy.environment({}, None))
        task = Task(plan.input, target=plan.type)
        return asyncio.run(answer_once(own, task, lambda _: None)).text
