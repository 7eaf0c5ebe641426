"""Envoy's MCP router, set to do a sidecar's work: route by a tool's prefix, and add a header."""

from collections.abc import Sequence
from typing import Any

from yarl import URL

from pillion_core.config import ServerConfig

_TYPES = "type.googleapis.com/envoy.extensions"
_HTTP_OPTIONS = "upstreams.http.v3.HttpProtocolOptions"
# Envoy's default of 1 MiB is too close to the largest result on the bench.
_BUFFER = {"per_connection_buffer_limit_bytes": 32 << 20}


def build(port: int, servers: Sequence[ServerConfig]) -> dict[str, Any]:
    """With only one server, Envoy leaves tools' names as they are. So give it two."""
    routed = [
        {"name": each.name, "mcp_cluster": {"cluster": each.name, "path": URL(each.url).path}}
        for each in servers
    ]
    route = {"match": {"prefix": "/"}, "route": {"cluster": servers[0].name}}
    http = _filter(
        "network.http_connection_manager",
        "HttpConnectionManager",
        stat_prefix="bench",
        generate_request_id=False,
        route_config={"virtual_hosts": [{"name": "any", "domains": ["*"], "routes": [route]}]},
        http_filters=[
            _filter("http.mcp", "Mcp"),
            _filter("http.mcp_router", "McpRouter", servers=routed),
        ],
    )
    listener = {**_loopback(port), **_BUFFER, "filter_chains": [{"filters": [http]}]}
    return {"static_resources": {"listeners": [listener], "clusters": [*map(_cluster, servers)]}}


def _cluster(server: ServerConfig) -> dict[str, Any]:
    added = {"append": {"header": {"key": "x-team", "value": "bench"}}}
    options = {
        "@type": f"{_TYPES}.{_HTTP_OPTIONS}",
        "explicit_http_config": {"http_protocol_options": {}},
        "http_filters": [
            _filter(
                "http.header_mutation", "HeaderMutation", mutations={"request_mutations": [added]}
            ),
            _filter("http.upstream_codec", "UpstreamCodec"),
        ],
    }
    endpoints = [{"lb_endpoints": [{"endpoint": _loopback(URL(server.url).port)}]}]
    return {
        "name": server.name,
        "load_assignment": {"cluster_name": server.name, "endpoints": endpoints},
        "typed_extension_protocol_options": {f"envoy.extensions.{_HTTP_OPTIONS}": options},
        **_BUFFER,
    }


def _filter(name: str, kind: str, **settings: object) -> dict[str, Any]:
    typed = {"@type": f"{_TYPES}.filters.{name}.v3.{kind}", **settings}
    return {"name": f"envoy.filters.{name}", "typed_config": typed}


def _loopback(port: int | None) -> dict[str, Any]:
    return {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}
