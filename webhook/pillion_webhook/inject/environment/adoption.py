"""Takes over a container's own `AGENT_MCP_SERVERS`, whose servers the sidecar then connects to."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from pillion_core import server_list
from pillion_core.config import InlineServer
from pillion_core.conventions import SERVERS_VARIABLE
from pillion_core.text import visible
from pillion_webhook.inject.environment import env_from, expansion
from pillion_webhook.inject.errors import RefusalError, quoted
from pillion_webhook.inject.pod import Container

MAX_REFERENCES = 100

# The kubelet defines these for each Service in the namespace.
_SERVICE_VARIABLE = re.compile(r"[A-Z0-9_]+_(SERVICE_HOST|PORT)(_[A-Z0-9_]+)?")


def own_servers(
    containers: Iterable[Container], port: int, usual: list[InlineServer]
) -> list[InlineServer] | None:
    """The one list that the containers bring, if any.

    `usual` is the list that the webhook itself would write. A copy of an injected pod still has
    it, so it does not count as the container's own.
    """
    found: tuple[str, list[InlineServer]] | None = None
    for container in containers:
        servers = _own_list(container)
        if servers is None or (servers and servers == usual):
            continue
        if found and set(servers) != set(found[1]):
            raise RefusalError(
                f"containers {quoted(found[0])} and {quoted(container.name)} have different "
                f"{SERVERS_VARIABLE} lists but share one sidecar; give them the same list, or "
                "name only one of them in the annotation pillion.dev/containers"
            )
        _check_no_loop(container, servers, port)
        found = found or (container.name, servers)
    return found[1] if found else None


def _own_list(container: Container) -> list[InlineServer] | None:
    index = env_from.written_index(container, SERVERS_VARIABLE)
    if index is None:
        return None
    if container.env[index].value_from:
        raise _refusal(
            container,
            "it has a valueFrom, which the webhook cannot read; write the list as a value, or "
            "remove it and define MCPServers",
        )
    try:
        return server_list.parse(_Expander(container).value(index))
    except server_list.ServerListError as error:
        raise _refusal(container, visible(str(error), limit=300)) from None


class _Expander:
    """Expands `$(NAME)` as the kubelet would, since the sidecar lacks the container's variables."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._references = 0

    def value(self, index: int) -> str:
        text = self._container.env[index].value
        if len(text) <= server_list.MAX_CHARACTERS:
            text = expansion.expand(text, lambda name: self._lookup(name, index))
        if len(text) > server_list.MAX_CHARACTERS:
            problem = f"it is longer than {server_list.MAX_CHARACTERS} characters"
            raise _refusal(self._container, problem)
        return text

    def _lookup(self, name: str, before: int) -> str | None:
        container = self._container
        self._references += 1
        if self._references > MAX_REFERENCES:
            raise _refusal(container, f"it has more than {MAX_REFERENCES} $(VARIABLE) references")
        index = container.index_of(name, before)
        if index is not None and not container.env[index].value_from:
            return self.value(index)
        if index is None and not container.env_from and not _SERVICE_VARIABLE.fullmatch(name):
            return None
        raise _refusal(
            container,
            f"it refers to the variable {quoted(name)}, whose value the webhook cannot know; "
            "write the value out, or define an MCPServer, which can read a Secret",
        )


def _check_no_loop(container: Container, servers: list[InlineServer], port: int) -> None:
    for server in servers:
        address = urlsplit(server.url)
        if address.hostname in ("127.0.0.1", "localhost", "::1") and address.port == port:
            raise _refusal(
                container,
                f"the url of {quoted(server.name)} is the sidecar's own port, {port}; remove the "
                "variable, or move the sidecar with the annotation pillion.dev/proxy-port",
            )


def _refusal(container: Container, problem: str) -> RefusalError:
    return RefusalError(f"container {quoted(container.name)}: {SERVERS_VARIABLE}: {problem}")
