"""Python's and the kernel's defaults, set for a process that serves a whole cluster."""

import gc
from asyncio import sslproto

from pillion_core import open_files

# A broker holds up to three connections for each sidecar.
_OPEN_FILES = 65_536
# The most that one TLS record holds.
_TLS_BUFFER_BYTES = 16 << 10


def configure() -> None:
    """Call it once, after the imports."""
    # What the imports made lives for ever, so the collector need not look at it again.
    gc.freeze()
    gc.set_threshold(10_000)
    # By default, asyncio fills a buffer of 256 KiB for each TLS connection, however idle it is.
    sslproto.SSLProtocol.max_size = _TLS_BUFFER_BYTES
    open_files.allow(_OPEN_FILES)
