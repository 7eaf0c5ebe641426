"""The one client of the Kubernetes API, for the controller and the CLI. Objects are plain dicts."""

import contextlib
import random
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.client.kubeconfig import Target
from pillion_kube.resources import nesting
from pillion_kube.resources.kinds import Json, Kind, key_of

_PAGE_SIZE = 200
_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)
# The API server sends a bookmark each minute, so a longer silence means a dead connection.
_WATCH_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=90)
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


class KubeError(PillionError):
    """A request failed. `status` is 0 if there was no answer. `said` is the API server's text."""

    def __init__(self, message: str, status: int = 0, said: str = "") -> None:
        super().__init__(message)
        self.status, self.said = status, said

    @property
    def is_transient(self) -> bool:
        return self.status in (0, 401, 408, 409, 429) or self.status >= 500

    @property
    def needs_telling(self) -> bool:
        """Whether a user may have to act. An admission webhook that is down gives 500."""
        return not self.is_transient or self.status == 500


class Conflict(KubeError):
    """The object exists already, or has changed since it was read."""


class Kube:
    """Owns the connections to one API server. Create it inside the event loop that uses it."""

    def __init__(self, target: Target, user_agent: str) -> None:
        self._target = target
        self.timeout = _TIMEOUT
        # The API server's clock at its last answer, since a laptop's may be off.
        self.now = datetime.now(UTC)
        # Called before each write request, for a caller that counts them.
        self.on_write: Callable[[Kind], None] = lambda kind: None
        self._session = aiohttp.ClientSession(
            # Watches hold a connection each, and the callers bound the rest.
            connector=aiohttp.TCPConnector(limit=0, ssl=target.tls),
            headers={"Accept": "application/json", "User-Agent": user_agent},
            proxy=target.proxy,
        )

    async def close(self) -> None:
        await self._session.close()

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        try:
            return await self.request("GET", path_of(kind, namespace, name))
        except KubeError as error:
            if error.status != 404:
                raise
        return None

    async def create(self, kind: Kind, body: Json) -> Json:
        path = path_of(kind, body["metadata"]["namespace"])
        return await self._write(kind, "POST", path, _typed(kind, body))

    async def replace(self, kind: Kind, body: Json) -> Json:
        """Raises Conflict unless `metadata.resourceVersion` is still the object's."""
        return await self._write(kind, "PUT", path_of(kind, *key_of(body)), _typed(kind, body))

    async def patch(
        self, kind: Kind, namespace: str, name: str, patch: Json | list[Json], subresource: str = ""
    ) -> Json:
        """Applies a merge patch or, given a list, a JSON Patch."""
        form = "json" if isinstance(patch, list) else "merge"
        path = path_of(kind, namespace, name, subresource)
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
            await self._write(kind, "DELETE", path_of(kind, namespace, name), options)
        except KubeError as error:
            if error.status != 404:
                raise

    async def pages(
        self, kind: Kind, namespace: str, query: Mapping[str, str], metadata_only: bool = False
    ) -> AsyncIterator[Json]:
        """Each page of a list. An empty namespace means all of them."""
        headers = {"Accept": _METADATA_ONLY.format("List")} if metadata_only else {}
        path, query = path_of(kind, namespace), {"limit": str(_PAGE_SIZE), **query}
        while query.get("continue") != "":
            page = await self.request("GET", path, headers=headers, params=query)
            query["continue"] = page["metadata"].get("continue", "")
            yield page

    async def watch(
        self, kind: Kind, namespace: str, query: Mapping[str, str], metadata_only: bool = False
    ) -> AsyncIterator[tuple[str, Json]]:
        """Yields each event's type and object, for some minutes. An expired watch raises 410."""
        path = path_of(kind, namespace)
        headers = {"Accept": _METADATA_ONLY.format("")} if metadata_only else {}
        query = {
            **query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randrange(300, 600)),
        }
        async with self.open(
            "GET", path, headers, params=query, timeout=_WATCH_TIMEOUT
        ) as response:
            await _check("GET", path, response)
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(nesting.decode, lines):
                    if event["type"] == "ERROR":
                        raise _refusal("watch", path, event["object"]["code"], event["object"])
                    yield event["type"], event["object"]

    async def request(self, method: str, path: str, **options: Any) -> Json:
        """The object that answers a request. `options` are those of `open`."""
        async with self.open(method, path, **options) as response:
            await _check(method, path, response)
            answer = nesting.decode(await response.read())
        if "kind" not in answer and "gitVersion" not in answer:
            raise self._not_kubernetes()
        return answer

    @contextlib.asynccontextmanager
    async def open(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The response, whatever its status. `options` are aiohttp's, such as `json`."""
        options = {"timeout": self.timeout, "allow_redirects": False, **options}
        try:
            async with self._session.request(
                method,
                self._target.url + path,
                headers={**(headers or {}), **self._target.credentials()},
                server_hostname=self._target.server_name,
                **options,
            ) as response:
                with contextlib.suppress(ValueError):
                    date = parsedate_to_datetime(response.headers.get("Date", ""))
                    self.now = date.astimezone(UTC)
                yield response
        except msgspec.DecodeError:
            raise self._not_kubernetes() from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # The text of other errors can quote a proxy's URL, with its password.
            cause = error if isinstance(error, aiohttp.ClientOSError) else type(error).__name__
            raise KubeError(f"cannot reach the cluster at {self._target.url}: {cause}") from None

    async def websocket(self, path: str, protocol: str) -> aiohttp.ClientWebSocketResponse:
        """Raises aiohttp's errors."""
        return await self._session.ws_connect(
            self._target.url + path,
            protocols=[protocol],
            # The API server answers 406 if such a request accepts only JSON.
            headers={"Accept": "*/*", **self._target.credentials()},
            server_hostname=self._target.server_name,
        )

    async def _write(
        self, kind: Kind, method: str, path: str, body: object, form: str = "application/json"
    ) -> Json:
        self.on_write(kind)
        return await self.request(method, path, json=body, headers={"Content-Type": form})

    def _not_kubernetes(self) -> KubeError:
        return KubeError(f"{self._target.url} answered, but not as Kubernetes does")


def path_of(kind: Kind, namespace: str, name: str = "", subresource: str = "") -> str:
    root = "api" if kind.api_version == "v1" else "apis"
    scope = ["namespaces", namespace] if namespace else []
    parts = [quote(part, safe="") for part in (*scope, kind.plural, name, subresource) if part]
    return "/".join(["", root, kind.api_version, *parts])


def _typed(kind: Kind, body: Json) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, **body}


async def _check(method: str, path: str, response: aiohttp.ClientResponse) -> None:
    if response.status >= 300:
        status: Json = {}
        with contextlib.suppress(msgspec.DecodeError):
            status = nesting.decode(await response.read())
        raise _refusal(method, path, response.status, status)


def _refusal(action: str, path: str, code: int, status: Json) -> KubeError:
    # An admission webhook's or a validator's message can quote the Secret that it refused.
    may_quote_secret = "/secrets" in path and action in ("POST", "PUT", "PATCH")
    detail = visible(str(status.get("reason" if may_quote_secret else "message", "")), limit=400)
    error = Conflict if code == 409 else KubeError
    return error(f"{action} {path}: the API server answered {code} {detail}".rstrip(), code, detail)
