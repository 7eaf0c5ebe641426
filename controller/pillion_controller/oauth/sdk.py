"""The official SDK's OAuth steps, imported at their first use.

The SDK takes 20 MiB, which a cluster whose servers use no OAuth should not pay.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp.client.oauth import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        return getattr(import_module("mcp.client.oauth"), name)
