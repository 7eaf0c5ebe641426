"""One soak from start to end: sets up the parts, drives the run, and gathers the figures."""

import contextlib
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.client import drive
from benchmarks.programs import CORES, Pillion
from benchmarks.soak import cluster, gauges
from benchmarks.soak.clients import Clients, searched_http
from benchmarks.soak.fleet import Fleet
from benchmarks.soak.gauges import Gauge
from benchmarks.soak.issuer import Issuer
from benchmarks.soak.leaks import Leaks
from benchmarks.soak.plan import Plan
from benchmarks.soak.run import SUCCEEDED, UNEXPLAINED, WRONG, Run
from pillion_core.broker_api import CA_KEY
from pillion_core.errors import PillionError
from tests.support.processes import free_port

SAMPLES = 200
SAMPLES_PER_LINE = 5


async def soak(
    plan: Plan, proxy_type: type[Pillion] = Pillion, say: Callable[[str], None] = lambda _: None
) -> dict[str, Any]:
    cpu, leaks = _cpu_seconds(), Leaks()
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ledger = stack.enter_context((folder / "ledger").open("x+b"))
        fleet = stack.enter_context(Fleet(plan, folder / "ledger"))
        issuer, kube = await stack.enter_async_context(Issuer().running()), None
        if plan.has_broker:
            say("Starting an API server and the broker")
            names = [each.name for each in plan.servers]
            per_user = {each.name: fleet.url(each) for each in plan.servers if each.is_per_user}
            kube = stack.enter_context(cluster.running(folder, issuer.url, names, per_user))
        await fleet.until_up()
        admin_port = free_port()
        flags = f"--admin-port={admin_port}", *(kube.flags if kube else ())
        proxy = stack.enter_context(proxy_type(fleet.config(0, 0), flags=flags))
        os.sched_setaffinity(proxy.popen.pid, CORES)
        if kube:
            proxy.file.with_name(CA_KEY).write_text(kube.ca)
        http = await stack.enter_async_context(searched_http(leaks, plan.call_timeout + 120))
        clients = Clients(http, proxy.url, plan.has_broker)
        await clients.open()

        lasting = {"proxy": proxy, **{name: fleet.processes[name] for name in fleet.bridges}}
        meters = {name: Gauge(process) for name, process in lasting.items()}
        meters |= {"broker": Gauge(kube.broker)} if kube else {}
        pages = [f"{proxy.origin}/status", f"http://127.0.0.1:{admin_port}/metrics"]
        pages += [kube.broker.metrics_url] if kube else []
        run = Run(plan, fleet, ledger, clients, proxy.configure, issuer, kube)
        seconds = await _drive(plan, run, meters, leaks, lambda: _fetch(http, pages), say)

        # A reload ends the servers' sessions, which the clients that vanished have left behind.
        run.reload()
        await gauges.until_at_rest(meters)
        run.read_ledger()
        for meter in meters.values():
            meter.search_log(leaks)
        processes = {name: meter.figures() for name, meter in meters.items()}
    return {
        "planned": plan.calls,
        "seconds": seconds,
        "cpu_seconds": _cpu_seconds() - cpu,
        "outcomes": dict(run.outcomes.most_common()),
        "events": {**run.events, "exchanges": issuer.exchanges},
        "writes": run.books.balance(),
        "searched_bytes": dict(leaks.searched),
        "leaks": dict(leaks.found),
        "logged_faults": leaks.logged_faults,
        "processes": processes,
        "complaints": [*run.complaints, *leaks.examples],
    }


async def _drive(
    plan: Plan,
    run: Run,
    meters: dict[str, Gauge],
    leaks: Leaks,
    fetch_pages: Callable[[], Any],
    say: Callable[[str], None],
) -> float:
    """Returns the seconds that the calls took."""
    start, step, told = time.monotonic(), max(plan.calls // SAMPLES, 100), 0

    async def sample(n: int) -> None:
        nonlocal told
        for name, meter in meters.items():
            if not meter.is_alive:
                raise PillionError(f"the {name} ended near call {n:,}")
            meter.sample(leaks)
        # The broker keeps the connections that it opens at first use.
        if "broker" in meters and n <= plan.calls // 5:
            meters["broker"].allow_present_descriptors()
        if n % (step * SAMPLES_PER_LINE) == 0:
            counts = run.outcomes
            say(
                f"{n:>9,} calls, {time.monotonic() - start:4.0f} s: {counts[SUCCEEDED]:,} "
                f"succeeded, {counts[WRONG]} wrong, {counts[UNEXPLAINED]} unexplained; the proxy "
                f"has {meters['proxy'].mebibytes[-1]:.1f} MiB and "
                f"{meters['proxy'].descriptors()} descriptors"
            )
            for complaint in run.complaints[told:]:
                say(complaint)
            told = len(run.complaints)
        await fetch_pages()

    async def one(n: int) -> None:
        await run.disturb(n)
        if n % step == 0:
            await sample(n)
        await run.call(n)

    def has_time(n: int) -> bool:
        return n <= step or time.monotonic() - start < plan.seconds

    await drive(one, itertools.takewhile(has_time, range(1, plan.calls + 1)), plan.connections)
    return time.monotonic() - start


async def _fetch(http: aiohttp.ClientSession, urls: Sequence[str]) -> None:
    for url in urls:
        async with http.get(url, raise_for_status=True) as response:
            await response.read()


def _cpu_seconds() -> float:
    """Of this process, and of all that it has started and that have ended."""
    return sum(os.times()[:4])
