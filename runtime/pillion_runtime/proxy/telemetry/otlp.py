"""The OTLP span exporter, with the same certificate checks on every Python version."""

import ssl
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from pillion_core.client.http import tls


class _Adapter(requests.adapters.HTTPAdapter):
    """Owns the TLS context, into which requests loads the CA that the OTEL_* variables name."""

    def __init__(self) -> None:
        super().__init__()
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.align(self._context)

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {**pool, "ssl_context": self._context}


def span_exporter() -> OTLPSpanExporter:
    session = requests.Session()
    session.mount("https://", _Adapter())
    return OTLPSpanExporter(session=session)
