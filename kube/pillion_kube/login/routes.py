"""The login API's paths, for the controller and the CLI."""

CALLBACK = "/api/v1/mcp/auth/callback"
# Where the CLI listens. It is fixed because many providers match a redirect URI to the letter.
CALLBACK_PORT = 7414


def action(name: str, verb: str) -> str:
    return f"/api/v1/mcp-servers/{name}/auth/{verb}"


def loopback_callback(port: int) -> str:
    return f"http://127.0.0.1:{port}{CALLBACK}"
