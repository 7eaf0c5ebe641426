"""`reference_server PORT`: the conformance suite's reference server, at three addresses.

/both/mcp speaks both eras, /legacy/mcp and /modern/mcp one each.
"""

import logging
import sys

import uvicorn
from mcp_everything_server.server import event_store, mcp
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.interop.eras import LEGACY, MODERN, only

logging.disable(logging.WARNING)
app = mcp.streamable_http_app(event_store=event_store, retry_interval=100)
routes = [
    Mount("/both", app),
    Mount("/legacy", only(LEGACY, app)),
    Mount("/modern", only(MODERN, app)),
]
uvicorn.run(
    Starlette(routes=routes, lifespan=lambda _: mcp.session_manager.run()),
    port=int(sys.argv[1]),
    log_level="warning",
)
