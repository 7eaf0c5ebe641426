"""One attempt at an http Tool's call: its request, and the redirects within its origin."""

from yarl import URL

from pillion_core.client.declared import DeclaredConnection
from pillion_core.client.http.origin import MAX_REDIRECTS
from pillion_core.client.http.response import Response
from pillion_core.mcp.wire import Fields
from pillion_core.server_errors import OutcomeUnknown, ServerError
from pillion_core.text import visible
from pillion_runtime.proxy.calls.declared import answer
from pillion_runtime.proxy.calls.declared.request import HttpRequest
from pillion_runtime.proxy.calls.mcp_source import leave
from pillion_runtime.proxy.calls.routed import RoutedCall

# These are the retry stage's and the account's business. The model reads any other status.
_RAISED = (401, 429, 500, 502, 503, 504)
_REDIRECTS = (301, 302, 303, 307, 308)


class Exchange:
    """Owns what one attempt has sent so far."""

    def __init__(self, call: RoutedCall, connection: DeclaredConnection) -> None:
        assert call.tool
        self._call, self._client, self._origin = call, connection.client, connection.origin
        self._may_repeat = not (call.tool.is_unsafe_write or call.approval)
        self._has_left = False

    async def result(self, request: HttpRequest) -> Fields:
        with await self._client.send(*request, self._before_send) as response:
            if (following := self._following(request, response)) is None:
                return await self._read(response)
        try:
            return await self._redirected(following)
        except ServerError as error:
            if self._may_repeat:
                raise
            # Whatever this failure is, the first request arrived, and must not be sent again.
            cause = error.cause if isinstance(error, OutcomeUnknown) else error
            raise OutcomeUnknown(f"it redirected the call, and then {cause}") from None

    async def _redirected(self, request: HttpRequest) -> Fields:
        for _ in range(MAX_REDIRECTS):
            self._has_left = False
            with await self._client.send(*request, self._only_once) as response:
                if (following := self._following(request, response)) is None:
                    return await self._read(response)
            request = following
        raise ServerError(f"it redirected more than {MAX_REDIRECTS} times")

    def _before_send(self) -> None:
        self._only_once()
        leave(self._call)

    def _only_once(self) -> None:
        """The client sends again when a connection that had been idle is closed with no answer."""
        if self._has_left and not self._may_repeat:
            raise OutcomeUnknown("it closed the connection with no answer")
        self._has_left = True

    async def _read(self, response: Response) -> Fields:
        if response.status in _RAISED:
            raise self._origin.status_error(response)
        return await answer.of(response, self._origin, self._call.original.http.allowance)

    def _following(self, request: HttpRequest, response: Response) -> HttpRequest | None:
        """The request that a redirect asks for. None if the response is the answer."""
        location = response.header("Location")
        if response.status not in _REDIRECTS or not location:
            return None
        target = self._within_origin(request.url, location)
        if request.method == "GET" or response.status in (307, 308):
            return request._replace(url=target)
        if response.status == 301 or (response.status == 302 and request.method != "POST"):
            # A GET of the new place would look like a success, though nothing may have been done.
            raise OutcomeUnknown(
                f"it answered the {request.method} with HTTP {response.status}, "
                "so its spec.http.url may be out of date"
            )
        headers = {k: v for k, v in request.headers.items() if not k.startswith("content-")}
        return HttpRequest("GET", target, headers, None)

    def _within_origin(self, base: URL, location: str) -> URL:
        try:
            target = base.join(URL(location))
            if (target.scheme, target.host, target.port) == (base.scheme, base.host, base.port):
                return target.with_user(None)
            place = answer.redacted(
                f"{target.scheme}://{target.host_port_subcomponent}", self._origin
            )
        except ValueError:
            raise ServerError("its redirect is not a valid URL") from None
        message = (
            f"it redirected to another origin, {visible(place, limit=200)}, "
            "and a Tool's request is never sent to one"
        )
        raise ServerError(message) if self._may_repeat else OutcomeUnknown(message)
