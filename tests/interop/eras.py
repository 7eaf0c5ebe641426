"""Narrows a server from the Python SDK, which speaks every revision, to one era."""

from dataclasses import replace

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response

MODERN = "2026-07-28"
LEGACY = "2025-11-25"


def only(revision, app):
    """Wraps a Streamable HTTP app so that it refuses the other era as such servers do."""

    async def gate(scope, receive, send):
        refusal = _refusal(revision, scope) if scope["type"] == "http" else None
        await (refusal or app)(scope, receive, send)

    return gate


def counter_offer(revision):
    """Server middleware that answers every handshake with `revision`."""

    async def middleware(ctx, call_next):
        if ctx.method == "initialize":
            ctx = replace(ctx, params={**ctx.params, "protocolVersion": revision})
        return await call_next(ctx)

    return middleware


def _refusal(revision, scope):
    asked = Headers(scope=scope).get("mcp-protocol-version")
    is_legacy = asked is None or asked in HANDSHAKE_PROTOCOL_VERSIONS
    if revision != MODERN:
        known = asked is None or (is_legacy and asked <= revision)
        return None if known else _error(code=-32000, message="Unsupported protocol version")
    if scope["method"] != "POST":
        return Response(status_code=405)
    if is_legacy:
        data = {"supported": [MODERN], "requested": asked or LEGACY}
        return _error(code=-32022, message="Unsupported protocol version", data=data)
    return None


def _error(**error):
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
