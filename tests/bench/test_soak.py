"""Short soaks: Pillion passes each check, and a proxy that is at fault fails each."""

import sys

import pytest
from msgspec.structs import replace

from pillion_core.config import Limits, Rule, ServerConfig, ToolPolicy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SHORT = {
    "restart_every": 500,
    "reload_every": 900,
    "rotate_every": 400,
    "severity": 3,
    "replace_client_every": 200,
    "call_timeout": 60,
    "has_stalls": False,
    "has_broker": False,
}
# It runs beside the proxy, in its process.
LEAK = """
import os, runpy, sys, threading, time
def leak(kept=[]):
    print("Traceback s0akSecret", file=sys.stderr, flush=True)
    for _ in range(600):
        kept.append((os.dup(2), os.urandom(500_000)))
        time.sleep(0.1)
threading.Thread(target=leak, daemon=True).start()
runpy.run_module("pillion_cli", run_name="__main__")
"""


async def soaked(calls, *proxy_type, **settings):
    """The figures, and the checks that failed."""
    from benchmarks.soak import figures, plan, whole

    result = await whole.soak(plan.Plan(calls, **SHORT | settings), *proxy_type)
    return result, {each.what for each in figures.targets(result) if not each.is_met}


async def test_every_call_gets_its_own_answer_or_fails_for_a_known_cause():
    from benchmarks.soak.figures import MEMORY

    result, failed = await soaked(1500)

    # Memory is still warming up in so short a run.
    assert failed <= {MEMORY}, result["complaints"]
    assert result["writes"]["made"] > 100
    assert result["events"]["restarts"] == result["events"]["rotations"] == 3
    assert {"A rule refused it", "The server cut the connection"} <= result["outcomes"].keys()
    assert result["searched_bytes"].keys() == {"answers", "logs", "/status", "/metrics"}


@pytest.mark.long
async def test_a_proxy_that_is_at_fault_fails_the_checks(monkeypatch):
    from benchmarks.programs import Pillion
    from benchmarks.soak import figures, gauges

    faults = {
        "json": {"retry_policy": "always"},
        "sessions": {"sessions": "shared"},
        "sse": {"limits": Limits(calls_per_minute=20)},
        "stream": {"tools": ToolPolicy(rules=(Rule("false", message="s0akSecret"),))},
        "stdio": {"tools": ToolPolicy()},
    }

    class Faulty(Pillion):
        def __init__(self, servers, flags):
            super().__init__(servers, (sys.executable, "-c", LEAK), flags)

        def configure(self, servers):
            shown = ServerConfig("shown", source="s0akSecret", url=servers[0].url)
            withheld = ServerConfig("withheld", withheld="s0akSecret")
            changed = [replace(each, **faults.get(each.name, {})) for each in servers]
            super().configure([*changed, shown, withheld])

    monkeypatch.setattr(gauges, "REST_SECONDS", 1)
    result, failed = await soaked(3000, Faulty, severity=10, restart_every=10**6)

    assert failed == {
        "Wrong, crossed or missing answers",
        "Failures with no fault to explain them",
        "Writes repeated",
        "Writes made against a rule, or with no approval",
        "Credentials in answers, logs, status or metrics",
        "Internal errors in the logs",
        figures.MEMORY,
        "Descriptors gained, by the process that gained most",
    }
    assert result["leaks"].keys() == {"answers", "logs", "/status", "/metrics"}
