"""Requests to a Model's provider, for the sidecar's relay and the controller's probe."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from yarl import URL

from pillion_core import credentials, headers
from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.network import Network
from pillion_core.client.http.response import Response
from pillion_core.config import Model, ServerConfig
from pillion_core.server_errors import NotRun
from pillion_core.server_list import is_http_url

FIRST_ANTHROPIC_VERSION = "2023-06-01"

_DEPLOYMENT_OPERATIONS = ("chat/completions", "completions", "embeddings")
# What users often leave at the end of a base URL, though the operation's path begins with it.
_REPEATED_ENDINGS = {"anthropic": ("/v1",), "azure": ("/v1", "/openai")}


class ProviderClient:
    """Owns a Model's address and headers. It follows no redirect, and sends no POST twice."""

    def __init__(self, network: Network, model: Model) -> None:
        self._model = model
        self._server = ServerConfig(
            model.name,
            url=model.url,
            secret_url=model.secret_url,
            secret_headers=model.secret_headers,
            ca=model.ca,
        )
        try:
            if not is_http_url(model.url):
                raise ValueError
            self._base = URL(model.url)
        except ValueError:
            raise NotRun("its baseUrl is not an http:// or https:// URL") from None
        self._client = HttpClient(network, self._server, self._base)

    @property
    def secrets(self) -> set[str]:
        return credentials.secrets(self._server, self._model.headers)

    async def send(
        self,
        operation: str,
        body: bytes | None = None,
        passed: Mapping[str, str] | None = None,
        query: Mapping[str, str] | None = None,
    ) -> Response:
        """POSTs a body, or else GETs. The Model's headers win over those that are `passed`."""
        own = {n: value for n, value in self._model.headers.items() if not headers.is_framing(n)}
        framing = {"Accept-Encoding": "gzip"}
        if body is not None:
            framing["Content-Type"] = "application/json"
        is_anthropic = self._model.provider == "anthropic"
        usual = {"anthropic-version": FIRST_ANTHROPIC_VERSION} if is_anthropic else {}
        sent = headers.merge(usual, passed or {}, own, framing)
        url = self._url(operation, query or {})
        return await self._client.send("GET" if body is None else "POST", url, sent, body, None)

    def _url(self, operation: str, query: Mapping[str, str]) -> URL:
        model, base = self._model, self._base
        root = base.raw_path.rstrip("/")
        for ending in _REPEATED_ENDINGS.get(model.provider, ()):
            root = root.removesuffix(ending)
        if model.api_version:
            query = {**query, "api-version": model.api_version}
        parts = base.raw_query_string, urlencode(query)
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=f"{root}/{_path(model, operation, 'api-version' in query)}",
            query_string="&".join(filter(None, parts)),
            encoded=True,
        )


def _path(model: Model, operation: str, has_version: bool) -> str:
    name = quote(model.model, safe=":")
    if model.provider == "bedrock":
        return operation if operation == "async-invoke" else f"model/{name}/{operation}"
    if model.provider != "azure":
        return f"v1/{operation}" if model.provider == "anthropic" else operation
    if not has_version:
        return f"openai/v1/{operation}"
    if operation in _DEPLOYMENT_OPERATIONS:
        return f"openai/deployments/{name}/{operation}"
    return f"openai/{operation}"
