"""Passes trace context on, and exports a span per tool call when OTEL_* variables ask for it.

OpenTelemetry is imported only then, since it would add to every sidecar's memory and start.
"""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pillion_core import __version__, conventions, log
from pillion_core.mcp import wire

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span

_KEYS = ("traceparent", "tracestate", "baggage")
_HEADERS = tuple(key.encode() for key in _KEYS)
_MAX_HEADER_BYTES = 8192
_TRACEPARENT = re.compile(rb'"?[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-')

_provider: "TracerProvider | None" = None


def configure() -> None:
    global _provider
    setting = {name: value.strip().lower() for name, value in os.environ.items()}.get
    endpoint = setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or setting(
        "OTEL_EXPORTER_OTLP_ENDPOINT"
    )
    exporter = setting("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    if exporter == "none" or setting("OTEL_SDK_DISABLED") == "true":
        return
    sent_as = setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or setting(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if exporter != "otlp" or sent_as not in (None, "", "http/protobuf"):
        log.error("spans are not exported: only OTLP over http/protobuf is supported")
        return

    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from pillion_runtime.proxy.telemetry.otlp import span_exporter

    if "service.name" not in (setting("OTEL_RESOURCE_ATTRIBUTES") or ""):
        os.environ.setdefault("OTEL_SERVICE_NAME", conventions.SIDECAR_NAME)
    _provider = TracerProvider()
    _provider.add_span_processor(BatchSpanProcessor(span_exporter()))


def headers_of(headers: Mapping[bytes, bytes]) -> dict[str, str]:
    """The only headers of an agent's that reach a server."""
    if headers.keys().isdisjoint(_HEADERS):
        return {}
    found = {name.decode(): headers[name].decode("latin-1") for name in _HEADERS if name in headers}
    return {
        name: value
        for name, value in found.items()
        if value.isascii() and value.isprintable() and len(value) <= _MAX_HEADER_BYTES
    }


def trace_id(meta: wire.Fields, headers: Mapping[bytes, bytes]) -> str | None:
    """The trace that a call is part of. After `start`, that is its span's."""
    parent = meta.get("traceparent") or headers.get(b"traceparent")
    match = parent and _TRACEPARENT.match(parent)
    return match[1].decode() if match else None


def start(server: str, meta: wire.Fields, headers: dict[str, str]) -> "Span | None":
    """Starts a tool call's span, and makes it the parent in the context that goes to the server."""
    if _provider is None:
        return None
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    propagator = TraceContextTextMapPropagator()
    in_meta = {key: value for key in _KEYS if (value := wire.read(meta, key, str))}
    span = _provider.get_tracer("pillion", __version__).start_span(
        "tools/call",
        propagator.extract(in_meta if "traceparent" in in_meta else headers),
        trace.SpanKind.CLIENT,
        {"mcp.method.name": "tools/call", "pillion.server": server},
    )
    context: dict[str, str] = {}
    propagator.inject(context, trace.set_span_in_context(span))
    headers.update(context)
    meta.update({key: wire.raw(value) for key, value in context.items()})
    return span


def end(span: "Span", tool: str, outcome: str, attempts: int) -> None:
    from opentelemetry.trace import StatusCode

    span.update_name(f"tools/call {tool}")
    span.set_attributes({"gen_ai.tool.name": tool, "pillion.attempts": attempts})
    if outcome != "success":
        span.set_attribute("error.type", outcome)
        span.set_status(StatusCode.ERROR)
    span.end()
