"""What acting for 1,000 users costs a sidecar, in CPU per call and in memory."""

import contextlib
import secrets
from collections.abc import Sequence
from typing import Any

import yaml

from benchmarks.client import Client, WrongReply, connect, drive
from benchmarks.programs import Pillion, Upstream
from benchmarks.report import table, target_table
from benchmarks.rounds import Subject, interleave
from benchmarks.targets import Target
from pillion_core import conventions
from pillion_core.config import Identity, ServerConfig
from tests.support import scripted
from tests.support.processes import ROOT
from tests.support.user_broker import UserBroker

USERS = 1000
CONNECTIONS = 32
JWT_LENGTH = 1000
# Before base64, which makes a token about 800 characters long.
TOKEN_BYTES = 600
PER_USER = Identity("perUser")
SHARED, CACHED = "One shared token", f"{USERS:,} users' cached tokens"
ERAS = {"modern": "A modern server", "legacy": "A legacy server with sessions"}


async def measure(quick: bool) -> dict[str, Any]:
    async with UserBroker(TOKEN_BYTES).running() as broker:
        names = [f"user{number}" for number in range(USERS)]
        broker.log_in(*names)
        groups = [f"group-{number}" for number in range(10)]
        jwts = {name: broker.jwt(name, length=JWT_LENGTH, groups=groups) for name in names}
        return {
            "cpu": await _cpu(broker, [*jwts.values()], rounds=5 if quick else 40),
            "memory": {name: await _memory(broker, jwts, era) for era, name in ERAS.items()},
        }


def _sidecar(broker: UserBroker, server: ServerConfig) -> Pillion:
    proxy = Pillion([server], flags=[broker.flag], **broker.env)
    broker.be_trusted_beside(proxy.file)
    return proxy


def _as_each(client: Client, jwts: Sequence[str]) -> list[Client]:
    clients = [Client(client.http, client.url, client.era) for _ in jwts]
    for each, jwt in zip(clients, jwts, strict=True):
        each.headers[conventions.USER_HEADER] = jwt
    return clients


async def _cpu(broker: UserBroker, jwts: Sequence[str], rounds: int) -> dict[str, Any]:
    """The users take turns, so no call finds its account in the processor's cache."""
    async with contextlib.AsyncExitStack() as stack:
        upstream, subjects = stack.enter_context(Upstream()), {}
        ways = {
            SHARED: {"bearer": secrets.token_urlsafe(TOKEN_BYTES)},
            CACHED: {"identity": PER_USER},
        }
        for name, fields in ways.items():
            server = upstream.server("tools", "modern", "json", **fields)
            proxy = stack.enter_context(_sidecar(broker, server))
            client = await stack.enter_async_context(connect(proxy.url, "modern"))
            clients = _as_each(client, jwts) if server.identity else [client] * USERS

            async def call(n: int, clients: list[Client] = clients) -> None:
                await clients[n % USERS].call("tools__read", n, 100)

            await drive(call, range(USERS), CONNECTIONS)
            subjects[name] = Subject(proxy, call)
        asked = len(broker.got["token"]) + len(broker.got["verify"])
        figures = await interleave(subjects, CONNECTIONS, rounds)
        if len(broker.got["token"]) + len(broker.got["verify"]) > asked:
            raise WrongReply("a call asked the broker for what the sidecar should have kept")
        return figures


async def _memory(broker: UserBroker, jwts: dict[str, str], era: str) -> dict[str, float]:
    """Each user lists and calls, and the server holds a notice stream open for every session."""

    async def whoami(call: scripted.Call) -> object:
        return scripted.text(call.http.headers["Authorization"].split(".")[1])

    server = await scripted.Scripted(era, [f"tool{number}" for number in range(20)]).start()
    server.always["tools/call"] = whoami
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(server.stop)
        proxy = stack.enter_context(
            _sidecar(broker, ServerConfig("a", url=server.url, identity=PER_USER))
        )
        client = await stack.enter_async_context(connect(proxy.url, "modern"))
        users, idle = (
            [*zip(jwts, _as_each(client, [*jwts.values()]), strict=True)],
            proxy.mebibytes(),
        )

        async def visit(n: int) -> None:
            name, own = users[n % USERS]
            await own.tool_names()
            result = await own.request("tools/call", {"name": "a__tool0", "arguments": {}})
            if result["content"][0]["text"] != name:
                raise WrongReply(f"the call of {name} got {str(result)[:200]}")

        await drive(visit, range(USERS), CONNECTIONS)
        return {
            "idle_mib": idle,
            "peak_mib": proxy.mebibytes("VmHWM"),
            "files": proxy.descriptors(),
        }


def _limit_mib() -> float:
    values = yaml.safe_load((ROOT / "charts/pillion/values.yaml").read_text())
    return float(values["runtime"]["resources"]["limits"]["memory"].removesuffix("Mi"))


def targets(result: dict[str, Any]) -> list[Target]:
    ratio = result["cpu"][CACHED]["cpu_ratio"]
    peak = max(figures["peak_mib"] for figures in result["memory"].values())
    return [
        Target("CPU per call with a user's cached token, over that with a shared one", ratio, 1.15),
        Target(f"Peak MiB with {USERS:,} users, against the chart's limit", peak, _limit_mib()),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    cpu = [(name, figures["cpu_us"]) for name, figures in result["cpu"].items()]
    memory = [(name, *figures.values()) for name, figures in result["memory"].items()]
    tables = (
        table(("Calls with", "CPU µs per call"), cpu),
        table((f"{USERS:,} users of", "MiB before", "Peak MiB", "Open sockets and files"), memory),
        target_table(targets(result)),
    )
    return {"users": "\n\n".join(tables)}
