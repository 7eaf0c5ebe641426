"""A pod's port as a local URL, through the API server, as with `kubectl port-forward`.

It reaches ports that listen on the pod's loopback only, and needs no route to the pod.
"""

import asyncio
import contextlib
from collections.abc import Iterator

import aiohttp

from pillion_cli.cluster import access
from pillion_cli.cluster.access import Cluster
from pillion_core.text import visible
from pillion_kube.client.api import KubeError
from pillion_kube.resources import kinds

# Each message starts with its channel. The first on each channel holds only the port number.
_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERRORS = 0, 1


@contextlib.contextmanager
def to_pod(cluster: Cluster, namespace: str, pod: str, port: int) -> Iterator[str]:
    """Yields `http://127.0.0.1:N`. If the block fails because the tunnel did, that is the error."""
    tunnel = _Tunnel(cluster, namespace, pod, port)
    server = cluster.run(asyncio.start_server(tunnel.relay, "127.0.0.1", 0))
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    except Exception:
        if tunnel.failure:
            where = f"port {port} of pod {namespace}/{pod}"
            raise KubeError(
                visible(f"cannot reach {where}: {tunnel.failure}", limit=1000), tunnel.status
            ) from None
        raise
    finally:
        server.get_loop().call_soon_threadsafe(server.close)


class _Tunnel:
    """Relays each local connection over a WebSocket of its own, and keeps the last failure."""

    def __init__(self, cluster: Cluster, namespace: str, pod: str, port: int) -> None:
        self._kube = cluster.kube
        self._path = f"{access.path(kinds.POD, namespace, pod)}/portforward?ports={port}"
        self.failure: str | None = None
        self.status = 0

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            opening = self._kube.websocket(self._path, _PROTOCOL)
            async with await asyncio.wait_for(opening, access.TIMEOUT_SECONDS) as socket:
                sending = asyncio.create_task(self._send(reader, socket))
                try:
                    await self._receive(socket, writer)
                finally:
                    sending.cancel()
        except aiohttp.WSServerHandshakeError as error:
            self.status = error.status
            self.failure = (
                "you need the rights to get and create pods/portforward"
                if error.status == 403
                else f"the API server answered HTTP {error.status}; is the pod running?"
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            self.failure = str(error) or "the API server did not answer in time"
        except (ConnectionError, asyncio.CancelledError):
            # The local side is done. Python 3.11 would log a handler that ends cancelled.
            pass
        finally:
            writer.close()

    async def _send(
        self, reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse
    ) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                await socket.send_bytes(bytes([_DATA]) + data)
        await socket.close()

    async def _receive(
        self, socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter
    ) -> None:
        opened = set()
        async for message in socket:
            if message.type is not aiohttp.WSMsgType.BINARY or not message.data:
                continue
            channel, data = message.data[0], message.data[1:]
            if channel not in opened:
                opened.add(channel)
            elif channel == _ERRORS:
                text = data.decode(errors="replace")
                self.failure = "nothing listens there" if "refused" in text else text
                return
            else:
                writer.write(data)
                await writer.drain()
