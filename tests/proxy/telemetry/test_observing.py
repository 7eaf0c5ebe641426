"""Logs, metrics and traces."""

import subprocess
import sys

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.scripted import status
from tests.support.waiting import eventually

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


async def test_each_call_gives_one_line_without_arguments_and_bounded_labels(rig):
    server, proxy, agent = await rig.path()
    server.next["tools/call"] += [None, status(403)]
    for name in ("one__echo", "one__echo", "one__\x1b[2J\u2028made-up"):
        await agent.call(name, {"password": "hunter2"})
    lines = await proxy.call_lines(3)
    assert [(line["server"], line["outcome"]) for line in lines] == [
        ("one", o) for o in ("success", "failed", "refused")
    ]
    assert (lines[0]["tool"], lines[0]["attempts"], lines[0]["duration_ms"] > 0) == (
        "echo",
        1,
        True,
    )
    assert "hunter2" not in proxy.output
    assert proxy.output.replace("\n", "").isprintable()
    metrics = await proxy.metrics()
    assert metrics['pillion_proxy_tool_calls_total{outcome="failed",server="one"}'] == 1
    assert metrics['pillion_proxy_tool_call_duration_seconds_count{server="one"}'] == 3
    assert metrics['pillion_proxy_server_up{server="one"}'] == 1
    assert not any("made-up" in name for name in metrics)
    await proxy.reconfigure([])
    assert not any('"one"' in name for name in await proxy.metrics())


async def test_trace_context_is_passed_on(rig):
    server, _, agent = await rig.path()
    await agent.call(
        "one__echo",
        meta={"traceparent": TRACEPARENT},
        headers={"traceparent": TRACEPARENT, "baggage": "a=b"},
    )
    (call,) = server.got("tools/call")
    assert call.params["_meta"] == {"traceparent": TRACEPARENT}
    assert (call.http.headers["traceparent"], call.http.headers["baggage"]) == (TRACEPARENT, "a=b")


async def test_spans_are_exported_when_the_otel_variables_are_set(rig):
    spans = []

    async def collect(request):
        for resource in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            spans.extend(resource.scope_spans[0].spans)
        return web.Response()

    async with RawTestServer(collect) as collector:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": str(collector.make_url("")),
            "OTEL_BSP_SCHEDULE_DELAY": "50",
        }
        server, _, agent = await rig.path(env=env)
        await agent.call("one__echo", meta={"traceparent": TRACEPARENT})
        (span,) = await eventually(lambda: spans)
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == (
        "tools/call echo",
        TRACE,
        PARENT,
    )
    assert (
        server.got("tools/call")[0].params["_meta"]["traceparent"]
        == f"00-{TRACE}-{span.span_id.hex()}-01"
    )


def test_the_proxy_command_loads_nothing_heavy():
    modules = "pillion_cli.main, pillion_cli.commands.proxy, pillion_runtime.proxy.serve"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"fastapi", "kubernetes", "mcp", "opentelemetry", "pydantic", "rich"}
    heavy |= {"aiohttp", "email", "prometheus_client", "uvicorn"}
    assert heavy.isdisjoint(loaded.stdout.split())
