"""The default of `pillion proxy --inline`: the list that a pod's containers get from `envFrom`.

The webhook cannot read that list, so it has the kubelet pass it to the sidecar. What the webhook
would have refused stops the sidecar here, and with it the pod.
"""

import os
from urllib.parse import urlsplit

from pillion_core import server_list
from pillion_core.conventions import SERVERS_VARIABLE
from pillion_core.errors import PillionError
from pillion_core.text import visible

# The webhook appends the container's name.
_PREFIX = f"{SERVERS_VARIABLE}_OF_"


def from_environment(port: int) -> str | None:
    """The one list that the containers bring, if any. `port` is the sidecar's."""
    lists = {
        name.removeprefix(_PREFIX): text
        for name, text in sorted(os.environ.items())
        if name.startswith(_PREFIX)
    }
    if len({_servers(container, text, port) for container, text in lists.items()}) > 1:
        raise PillionError(
            f"containers {', '.join(lists)} get different {SERVERS_VARIABLE} lists from envFrom "
            "but share one sidecar; give them the same list, or name only one of them in the "
            "annotation pillion.dev/containers"
        )
    return next(iter(lists.values()), None)


def _servers(container: str, text: str, port: int) -> frozenset[object]:
    source = f'container "{container}": {SERVERS_VARIABLE} from envFrom'
    try:
        servers = server_list.parse(text)
    except server_list.ServerListError as error:
        raise PillionError(visible(f"{source}: {error}", limit=400)) from None
    for server in servers:
        address = urlsplit(server.url)
        if address.hostname in ("127.0.0.1", "localhost", "::1") and address.port == port:
            raise PillionError(
                f'{source}: the url of "{server.name}" is the sidecar\'s own port, {port}; remove '
                "the key, and select servers with the annotation pillion.dev/servers"
            )
    return frozenset(servers)
