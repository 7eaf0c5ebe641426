"""Asks a running proxy, in a pod or on this machine, what its agent would see."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import click
import httpx2

from pillion_core import conventions, server_list
from pillion_core.client.http import tls
from pillion_core.errors import PillionError
from pillion_core.text import visible, without_userinfo

Json = dict[str, Any]

# The proxy waits some seconds for slow servers before it lists.
_LOOK_SECONDS = 30


class ProxyError(PillionError):
    """The proxy cannot be reached, or refused."""


class Sidecar:
    """A client of one proxy's `/status` and plain JSON routes."""

    def __init__(self, http: httpx2.Client, endpoint: str) -> None:
        self._http, self._endpoint = http, endpoint.rstrip("/")

    def status(self) -> Json:
        url = httpx2.URL(self._endpoint)
        # In a proxy that serves several Agents, each has a status of its own.
        agent = re.match(r"/agents/[^/]+", url.path)
        return self._ask("GET", str(url.join(f"{agent[0] if agent else ''}/status")), "servers")

    def tools(self, body: bytes | None = None) -> list[Json]:
        tools: list[Json] = self._ask("POST", f"{self._endpoint}/tools/list", "tools", body)[
            "tools"
        ]
        return tools

    def call(self, body: bytes, timeout: float | None) -> Json:
        return self._ask("POST", f"{self._endpoint}/tools/call", "content", body, timeout)

    def _ask(
        self,
        method: str,
        url: str,
        field: str,
        body: bytes | None = None,
        timeout: float | None = _LOOK_SECONDS,
    ) -> Json:
        headers = {"Content-Type": "application/json"}
        try:
            response = self._http.request(
                method, url, content=body, headers=headers, timeout=timeout
            )
            answer = response.json()
        except httpx2.TimeoutException:
            raise ProxyError(f"the proxy did not answer within {timeout:g} s") from None
        except httpx2.ConnectError:
            raise ProxyError(
                f"no proxy at {self._endpoint}; name one with --pod or --url, "
                "or use `pillion run -f FILE -- pillion ...`"
            ) from None
        except httpx2.HTTPError:
            raise ProxyError("the connection to the proxy ended without an answer") from None
        except ValueError:
            answer = None
        if isinstance(answer, dict) and isinstance(answer.get(field), list):
            return answer
        raise ProxyError(_refusal(response, answer))


def _refusal(response: httpx2.Response, answer: object) -> str:
    error = answer.get("error") if isinstance(answer, dict) else None
    if message := error.get("message") if isinstance(error, dict) else error:
        return visible(str(message), limit=1000)
    return f"{response.url} answered HTTP {response.status_code}, and not as a Pillion proxy does"


@contextlib.contextmanager
def at(url: str, user_jwt: str | None = None) -> Iterator[Sidecar]:
    if not server_list.is_http_url(url):
        raise ProxyError(f"the proxy's URL must look like {server_list.aggregate_url(7411)}")
    if not httpx2.URL(url).path.strip("/"):
        url = url.rstrip("/") + "/mcp"
    headers = {conventions.USER_HEADER: user_jwt} if user_jwt else {}
    # The proxy is on loopback, which an HTTP_PROXY could not reach.
    with httpx2.Client(headers=headers, trust_env=False, verify=tls.context(None)) as http:
        yield Sidecar(http, without_userinfo(url))


@contextlib.contextmanager
def chosen(
    pod: str | None, url: str | None, target: Mapping[str, Any], user_jwt: str | None = None
) -> Iterator[Sidecar]:
    """The proxy that `options.proxy` and `options.cluster` name."""
    if pod is None:
        if any(target.values()):
            raise click.UsageError("-n, --context and --kubeconfig need --pod")
        default = server_list.aggregate_url(conventions.PROXY_PORT)
        url = url or os.environ.get(conventions.URL_VARIABLE) or default
        with at(url.strip(), user_jwt) as sidecar:
            yield sidecar
        return
    if url is not None:
        raise click.UsageError("give --pod or --url, not both")
    # The runtime image has no Kubernetes client, and needs none for its own proxy.
    from pillion_cli.cluster import access, pods

    with (
        access.Cluster(**target) as cluster,
        pods.tunnel(cluster, pods.find(cluster, pod)) as address,
        at(address, user_jwt) as sidecar,
    ):
        yield sidecar
