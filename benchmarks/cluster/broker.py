"""One broker replica under 1,000 sidecars, as when the other replica is away.

The API server, the controller, the broker and the users' provider are real, and local processes.
"""

import asyncio
import contextlib
import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvloop
import yaml

from benchmarks.cluster import readings
from benchmarks.cluster.broker_callers import Caller, Record
from benchmarks.cluster.fleet import control_plane
from benchmarks.cluster.pods import summary
from benchmarks.cluster.query_parts import World
from benchmarks.report import table, target_table
from benchmarks.targets import Target
from pillion_core import broker_api, config
from pillion_core.client.http.network import Network
from pillion_core.conventions import CONFIG_KEY
from tests.apiserver.broker.parts import AUTHORITY, Broker
from tests.apiserver.conftest import BROKER
from tests.apiserver.controller import Controller, wait_for_config
from tests.apiserver.logins.parts import KEY_SECRET, Ingress, Site, user_broker
from tests.apiserver.queries.parts import MERGE, Askers, model
from tests.apiserver.queries.parts import resource as manifest
from tests.oidc.browser import Browser
from tests.oidc.provider import Oidc
from tests.oidc.server import Protected
from tests.support.kube import manifests
from tests.support.kube.helm import CHART, RELEASE, SYSTEM

USERS = 3
# Calls come to be held one after another, and not all in the same moment.
OPENING_AT_ONCE = 32


@dataclass
class Stage:
    """A namespace with executors' pods and users who have logged in, and its broker."""

    team: Askers
    broker: Broker
    address: str
    # Each user's JWT and access token.
    users: list[tuple[str, str]]
    # Each pod's token and the broker's CA.
    files: list[tuple[Path, Path]]


def measure(quick: bool) -> dict[str, Any]:
    sidecars, samples = (100, 5) if quick else (1000, 20)
    with tempfile.TemporaryDirectory() as folder, staged(Path(folder), sidecars) as stage:
        # Only now, so that the broker has started with the machine's own limit.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        return {"sidecars": sidecars, **uvloop.run(load(stage, samples))}


@contextlib.contextmanager
def staged(folder: Path, sidecars: int) -> Iterator[Stage]:
    (ca_file := folder / "ca.crt").write_text(AUTHORITY.certificate)
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        plane = enter(control_plane({"broker": BROKER}))
        plane.kubectl.within(SYSTEM).apply(manifests.secret(KEY_SECRET, {}))
        api, ingress, world = enter(plane.client()), enter(Ingress(folder)), enter(World())
        oidc = enter(Oidc(login_url=ingress.url))
        notes = enter(Protected(oidc).running())
        own, controllers = (
            plane.kubeconfig_for(SYSTEM, f"{RELEASE}-{name}") for name in ("broker", "controller")
        )
        broker = enter(user_broker(own, folder, [oidc.trust], ingress.url, ingress.login_ports[0]))
        enter(Controller(controllers, f"--broker-ca={ca_file}", "--broker-verifies-users"))
        space = plane.kubectl.new_namespace()
        space.apply(model("default", f"{world.url}/v1"), manifest("Agent", "writer", prompt="Say."))
        with Browser() as browser:
            site = Site(space, api, [broker], oidc, browser, notes.url)
            names = [f"user{number}" for number in range(USERS)]
            users = [(oidc.jwt(name), site.log_in(name)["accessToken"]) for name in names]
        wait_for_config(space, lambda found: found["agents"].get("writer", {}).get("model"))
        team = Askers(space, api, broker)

        def pod(number: int) -> tuple[Path, Path]:
            (file := folder / f"token-{number}").write_text(team.executor(f"pod-{number}").token)
            return file, ca_file

        with ThreadPoolExecutor(4) as pool:
            files = list(pool.map(pod, range(sidecars)))
        yield Stage(team, broker, notes.url, users, files)
        assert "internal error" not in broker.output


async def load(stage: Stage, samples: int) -> dict[str, Any]:
    """Each load adds to those before it. A caller that fails ends the benchmark."""
    record, opening = Record(), asyncio.Semaphore(OPENING_AT_ONCE)
    revision = config.loads(stage.team.files()[CONFIG_KEY]).revision
    async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        networks = [await stack.enter_async_context(Network()) for _ in stage.files]
        callers = [
            Caller(network, stage.broker.url, files, record)
            for network, files in zip(networks, stage.files, strict=True)
        ]
        waiting = [tasks.create_task(each.run_queries(revision)) for each in callers]
        # The first polls come at once, and are left out of the figures at rest.
        await asyncio.sleep(broker_api.MAX_WAIT_SECONDS / 4)
        rests = {"Waits for a Query": await rest(stage)}

        begun, users = time.monotonic(), stage.users * len(callers)
        await asyncio.gather(
            *(
                each.act_for(jwt, stage.address, token)
                for each, (jwt, token) in zip(callers, users, strict=False)
            )
        )
        token_seconds = time.monotonic() - begun
        rests["And holds a user's token"] = await rest(stage)

        waiting += [tasks.create_task(each.hold_a_call(opening)) for each in callers]
        await until(lambda: len(record.pending) == len(callers))
        rests["And holds a call for approval"] = await rest(stage)

        chosen = random.Random(1).sample(record.pending, samples)
        result = {
            "rests": rests,
            "token_seconds": token_seconds,
            "query_seconds": summary([await query_seconds(stage, record) for _ in chosen]),
            "approval_seconds": summary([await approval_seconds(stage, record, n) for n in chosen]),
            "logout_seconds": await logout_seconds(stage, record),
            "peak_mib": readings.mebibytes(stage.broker.popen.pid, "VmHWM"),
            "taken_twice": sum(count > 1 for count in record.takes.values()),
            "claimed_unapproved": len(record.claimed_at.keys() - chosen),
        }
        for task in waiting:
            task.cancel()
    return result


async def until(is_so: Callable[[], bool]) -> None:
    async with asyncio.timeout(60):
        while not is_so():
            await asyncio.sleep(0.05)


async def rest(stage: Stage) -> dict[str, float]:
    """Averages over one long poll, in which every periodic request comes round."""
    pid = stage.broker.popen.pid

    def totals() -> dict[str, float]:
        samples = readings.api_samples(stage.team.api, "apiserver_request_total")
        asked = ("tokenreviews", "pods", "toolapprovals", "userlogins", "configmaps", "queries")
        return {
            "requests": stage.broker.metric("requests_total"),
            "api_requests": sum(s.value for s in samples if s.labels["resource"] in asked),
            "millicores": 1000 * readings.cpu_seconds(pid),
            "kubernetes_millicores": 1000 * readings.kubernetes_cpu_seconds(),
            "at": time.monotonic(),
        }

    before = await asyncio.to_thread(totals)
    await asyncio.sleep(broker_api.MAX_WAIT_SECONDS)
    after = await asyncio.to_thread(totals)
    seconds = after.pop("at") - before["at"]
    rates = {name: (value - before[name]) / seconds for name, value in after.items()}
    return rates | {"mib": readings.mebibytes(pid)}


async def query_seconds(stage: Stage, record: Record) -> float:
    """From just before the Query is sent until an executor has it."""
    await asyncio.sleep(random.uniform(0.1, 0.5))
    sent, name = time.monotonic(), await asyncio.to_thread(stage.team.ask)
    await until(lambda: name in record.taken_at)
    return record.taken_at[name] - sent


async def approval_seconds(stage: Stage, record: Record, name: str) -> float:
    """From just before the decision is sent until the sidecar has claimed it."""
    await asyncio.sleep(random.uniform(0.1, 0.5))
    sent = time.monotonic()
    await asyncio.to_thread(stage.team.decide, name)
    await until(lambda: name in record.claimed_at)
    return record.claimed_at[name] - sent


async def logout_seconds(stage: Stage, record: Record) -> float:
    """From just before every user is logged out until the last sidecar knows."""
    assert not record.outdated_at, "a token was dropped with no logout"
    api, sent = stage.team.api, time.monotonic()
    path = stage.team.records.replace("toolapprovals", "userlogins")

    def log_out() -> None:
        for login in api.get(path).raise_for_status().json()["items"]:
            own = f"{path}/{login['metadata']['name']}"
            api.patch(own, json={"spec": {"logout": True}}, headers=MERGE).raise_for_status()

    await asyncio.to_thread(log_out)
    await until(lambda: len(record.outdated_at) == len(stage.files))
    return max(record.outdated_at) - sent


def targets(result: dict[str, Any]) -> list[Target]:
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    limit = float(values["broker"]["resources"]["limits"]["memory"].removesuffix("Mi"))
    wrong = result["taken_twice"] + result["claimed_unapproved"]
    return [
        Target(
            "Median seconds until an executor has a Query", result["query_seconds"]["median"], 1
        ),
        Target("Median seconds for an approval", result["approval_seconds"]["median"], 1),
        Target("Seconds until every sidecar knows of a logout", result["logout_seconds"], 5),
        Target("Peak MiB, against the chart's limit", result["peak_mib"], limit),
        Target("Queries taken twice, and calls released with no approval", wrong, 0),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    columns = {
        "requests": "Requests a second",
        "millicores": "Broker's millicores",
        "mib": "Broker's MiB",
        "api_requests": "API requests a second",
        "kubernetes_millicores": "Kubernetes' millicores",
    }
    rests = [(name, *(row[key] for key in columns)) for name, row in result["rests"].items()]
    single = [
        ("Seconds until all have a user's token, when all ask at once", result["token_seconds"]),
        ("Seconds for the slowest Query to reach an executor", result["query_seconds"]["p99"]),
        ("Seconds for the slowest approval", result["approval_seconds"]["p99"]),
    ]
    tables = [
        table((f"Each of {result['sidecars']:,} sidecars", *columns.values()), rests),
        table(("Figure", "Measured"), single),
        target_table(targets(result)),
    ]
    return {"cluster-broker": "\n\n".join(tables)}
