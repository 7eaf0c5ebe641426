"""A server on the official SDK that has the API server review each caller's token.

It runs in a pod, whose ServiceAccount may create TokenReviews.
"""

import json
import os
import ssl
from pathlib import Path

import httpx2
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.datastructures import Headers
from starlette.responses import Response

OWN = Path("/var/run/secrets/kubernetes.io/serviceaccount")
API = httpx2.AsyncClient(
    base_url=f"https://{os.environ['KUBERNETES_SERVICE_HOST']}",
    verify=ssl.create_default_context(cafile=OWN / "ca.crt"),
    headers={"Authorization": f"Bearer {(OWN / 'token').read_text()}"},
)
server = MCPServer("notes", log_level="WARNING")


async def account(token, *audiences):
    """Whose token it is. With no audience, the API server judges it as one for itself."""
    question = {"spec": {"token": token, "audiences": audiences}}
    answer = await API.post("/apis/authentication.k8s.io/v1/tokenreviews", json=question)
    return answer.raise_for_status().json()["status"].get("user", {}).get("username")


@server.tool()
async def whoami(context: Context) -> str:
    """Whom this server, the API server and the broker would each take the caller for."""
    token = token_in(context.request_context.request.headers)
    audiences = [os.environ["AUDIENCE"]], [], ["pillion-broker"]
    return json.dumps([await account(token, *each) for each in audiences])


def token_in(headers):
    return headers.get("Authorization", "").removeprefix("Bearer ")


tools = server.streamable_http_app(host="0.0.0.0")


async def app(scope, receive, send):
    if scope["type"] == "http":
        token = token_in(Headers(scope=scope))
        if not (token and await account(token, os.environ["AUDIENCE"])):
            return await Response(status_code=401)(scope, receive, send)
    return await tools(scope, receive, send)


if __name__ == "__main__":
    uvicorn.run(app, host="0.0.0.0", port=8000, log_level="warning")
