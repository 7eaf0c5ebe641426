"""Python's and the kernel's defaults, set for a process that serves a whole cluster."""

import gc
import resource
from asyncio import sslproto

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
    # Some container runtimes start a process with a soft limit of 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
