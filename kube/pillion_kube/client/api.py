"""The Kubernetes API, as plain dicts. No other module imports the client library."""

import contextlib
import os
import random
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
import yaml
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from pillion_core.client.http import tls
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.resources import nesting
from pillion_kube.resources.kinds import Json, Kind, key_of

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)
# The API server sends a bookmark each minute, so a longer silence means a dead connection.
_WATCH_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=90)
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


class KubeError(PillionError):
    """A request failed. `status` is 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_transient(self) -> bool:
        return self.status in (0, 401, 408, 409, 429) or self.status >= 500

    @property
    def needs_telling(self) -> bool:
        """Whether a user may have to act. An admission webhook that is down gives 500."""
        return not self.is_transient or self.status == 500


class Conflict(KubeError):
    """The object exists already, or has changed since it was read."""


def in_cluster() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and not os.environ.get("KUBECONFIG")


class Kube:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._rest = RESTClientObject(configuration)
        # Called before each write request, for a caller that counts them.
        self.on_write: Callable[[Kind], None] = lambda kind: None
        tls.align(self._rest.ssl_context)

    @classmethod
    async def connect(cls, kubeconfig: str | None = None) -> Self:
        """Uses the pod's ServiceAccount, or else the kubeconfig."""
        configuration = Configuration()
        # Watches hold a connection each, and the work queues bound the rest.
        configuration.connection_pool_maxsize = 0
        loaders: Any = config
        try:
            if in_cluster() and not kubeconfig:
                loaders.load_incluster_config(configuration)
                # HTTPS_PROXY is there for MCP servers.
                configuration.client_session_kwargs = {"trust_env": False}
            else:
                await loaders.load_kube_config(
                    kubeconfig, client_configuration=configuration, persist_config=False
                )
            return cls(configuration)
        except (yaml.YAMLError, TypeError, ValueError):
            cause = "the kubeconfig is empty or malformed"
        except (loaders.ConfigException, OSError) as error:
            cause = str(error).rstrip(".")
        raise KubeError(f"cannot find a cluster: {cause}; run in a pod, or set KUBECONFIG")

    async def close(self) -> None:
        await self._rest.close()

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        try:
            return await self._read(_path(kind, namespace, name), {}, {})
        except KubeError as error:
            if error.status != 404:
                raise
        return None

    async def create(self, kind: Kind, body: Json) -> Json:
        path = _path(kind, body["metadata"]["namespace"])
        return await self._write(kind, "POST", path, _typed(kind, body))

    async def replace(self, kind: Kind, body: Json) -> Json:
        """Raises Conflict unless `metadata.resourceVersion` is still the object's."""
        return await self._write(kind, "PUT", _path(kind, *key_of(body)), _typed(kind, body))

    async def patch(
        self, kind: Kind, namespace: str, name: str, patch: Json | list[Json], subresource: str = ""
    ) -> Json:
        """Applies a merge patch or, given a list, a JSON Patch."""
        form = "json" if isinstance(patch, list) else "merge"
        path = _path(kind, namespace, name, subresource)
        return await self._write(kind, "PATCH", path, patch, f"application/{form}-patch+json")

    async def assign(
        self, kind: Kind, seen: Json, fields: Mapping[str, Any], subresource: str = ""
    ) -> None:
        """Sets whole fields, given as JSON Pointers, if the object is still as it was `seen`."""
        fields = {"/metadata/resourceVersion": seen["metadata"]["resourceVersion"], **fields}
        patch = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
        try:
            await self.patch(kind, *key_of(seen), patch, subresource)
        except KubeError as error:
            if error.status == 404:
                raise Conflict(str(error), 409) from None
            raise

    async def delete(
        self, kind: Kind, namespace: str, name: str, resource_version: str | None = None
    ) -> None:
        """An object that is already gone is no error."""
        options = {"preconditions": {"resourceVersion": resource_version}}
        try:
            await self._write(kind, "DELETE", _path(kind, namespace, name), options)
        except KubeError as error:
            if error.status != 404:
                raise

    async def page(
        self, kind: Kind, namespace: str, query: Mapping[str, str], metadata_only: bool = False
    ) -> Json:
        """One page of a list. An empty namespace means all of them."""
        headers = {"Accept": _METADATA_ONLY.format("List")} if metadata_only else {}
        return await self._read(_path(kind, namespace), headers, query)

    async def watch(
        self, kind: Kind, namespace: str, query: Mapping[str, str], metadata_only: bool = False
    ) -> AsyncIterator[tuple[str, Json]]:
        """Yields each event's type and object, for some minutes. An expired watch raises 410."""
        path = _path(kind, namespace)
        headers = {"Accept": _METADATA_ONLY.format("")} if metadata_only else {}
        query = {
            **query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randrange(300, 600)),
        }
        async with self._open("GET", path, None, headers, query, _WATCH_TIMEOUT) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(nesting.decode, lines):
                    if event["type"] == "ERROR":
                        raise _refusal("watch", path, event["object"]["code"], event["object"])
                    yield event["type"], event["object"]

    async def _read(self, path: str, headers: Mapping[str, str], query: Mapping[str, str]) -> Json:
        async with self._open("GET", path, None, headers, query, _TIMEOUT) as response:
            return nesting.decode(await response.read())

    async def _write(
        self, kind: Kind, method: str, path: str, body: object, form: str = "application/json"
    ) -> Json:
        self.on_write(kind)
        async with self._open(method, path, body, {"Content-Type": form}, {}, _TIMEOUT) as response:
            return nesting.decode(await response.read())

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: object,
        headers: Mapping[str, str],
        query: Mapping[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Accept": "application/json", "User-Agent": "pillion-controller", **headers}
        if token := await self._configuration.get_api_key_with_prefix("BearerToken"):
            headers["Authorization"] = token
        url = f"{self._configuration.host}{path}?{urlencode(query)}"
        rest: Any = self._rest
        try:
            sent = await rest.request(method, url, headers, body, _request_timeout=timeout)
            async with sent.response as response:
                if response.status >= 300:
                    is_json = response.content_type == "application/json"
                    status = await response.json() if is_json else {}
                    raise _refusal(method, path, response.status, status)
                yield response
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            cause = type(error).__name__
            raise KubeError(f"{method} {path}: no answer from the API server ({cause})") from None


def _path(kind: Kind, namespace: str, name: str = "", subresource: str = "") -> str:
    root = "api" if kind.api_version == "v1" else "apis"
    scope = ["namespaces", namespace] if namespace else []
    parts = [quote(part, safe="") for part in (*scope, kind.plural, name, subresource) if part]
    return "/".join(["", root, kind.api_version, *parts])


def _typed(kind: Kind, body: Json) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, **body}


def _refusal(action: str, path: str, code: int, status: Json) -> KubeError:
    # An admission webhook's or a validator's message can quote the Secret that it refused.
    may_quote_secret = "/secrets" in path and action in ("POST", "PUT", "PATCH")
    detail = visible(str(status.get("reason" if may_quote_secret else "message", "")), limit=400)
    error = Conflict if code == 409 else KubeError
    return error(f"{action} {path}: the API server answered {code} {detail}".rstrip(), code)
