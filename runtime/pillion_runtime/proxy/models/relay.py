"""Serves `/models/NAME/...`: sends each request once, with the Model's key, and streams the answer.

Nothing is kept between requests, so each uses the key of the config that is in force.
"""

import asyncio
from collections.abc import Mapping

from pillion_core.client.http.network import Network
from pillion_core.client.http.response import Response
from pillion_core.client.provider import ProviderClient
from pillion_core.config import Model
from pillion_core.mcp import wire
from pillion_core.mcp.wire import RpcError
from pillion_core.server_errors import ServerError
from pillion_core.text import visible
from pillion_runtime.proxy.http.exchange import HeaderList, Http, HttpError
from pillion_runtime.proxy.http.running import Running, Work
from pillion_runtime.proxy.models import answers, frames, requests
from pillion_runtime.proxy.models.answers import Cleaner, Stream
from pillion_runtime.proxy.models.record import Record
from pillion_runtime.proxy.models.requests import Outgoing
from pillion_runtime.proxy.policy.models import card

# As long as the providers' SDKs wait.
SILENCE_SECONDS = 600.0
MAX_ERROR_BYTES = 64 << 10
_EVENTS = "text/event-stream"
_LIMIT = f"{wire.MAX_MESSAGE_BYTES >> 20} MiB"
# What SDKs read in order to retry, and what a provider's support asks for.
_RETURNED_HEADERS = (
    *("retry-after", "retry-after-ms", "x-should-retry", "x-amzn-errortype"),
    *("request-id", "x-request-id", "apim-request-id", "x-amzn-requestid"),
    *(
        form.format(fact=fact, unit=unit)
        for form in ("x-ratelimit-{fact}-{unit}", "anthropic-ratelimit-{unit}-{fact}")
        for fact in ("limit", "remaining", "reset")
        for unit in ("requests", "tokens")
    ),
)


async def serve(
    http: Http, path: str, models: Mapping[str, Model] | None, network: Network, running: Running
) -> None:
    """`path` is what follows `/models/`. `models` is None while the pod has no config."""
    name, _, rest = path.partition("/")
    try:
        model = _usable(models, name)
        if rest.strip("/"):
            await _relay(http, model, rest, network, running)
        else:
            _allow(http, "GET")
            await http.respond(200, wire.encode(card(model, http.root_path)))
    except RpcError as error:
        if not http.started:
            status = 500 if error.status == 200 else error.status
            headers = error.headers if isinstance(error, HttpError) else ()
            await http.respond(status, answers.error_body(error.message, status), headers)


def _usable(models: Mapping[str, Model] | None, name: str) -> Model:
    if models is None:
        raise HttpError(503, "The proxy has no config yet; is the controller running?")
    if (model := models.get(name)) is None:
        raise HttpError(
            404,
            f"This pod has no Model named {visible(name, limit=80)}; name it in the Agent's "
            "modelRef, or in the annotation pillion.dev/models or --models",
        )
    if model.withheld:
        raise HttpError(403, card(model)["error"])
    return model


def _allow(http: Http, verb: str) -> None:
    if http.method != verb:
        raise HttpError(405, f"This path takes {verb}", ((b"allow", verb.encode()),))


async def _relay(http: Http, model: Model, path: str, network: Network, running: Running) -> None:
    operation = requests.operation(model, path)
    _allow(http, "POST")
    query = http.query
    request = requests.outgoing(model, operation, await http.body(), http.headers, query)
    exchange, work = _Exchange(http, model, request), Work()
    running.enter(http)
    try:
        # A provider stops generating, and billing, when its connection ends.
        http.gone().add_done_callback(lambda _: work.cancel())
        if isinstance(outcome := await work.outcome(lambda: exchange.run(network)), RpcError):
            exchange.record.outcome = "failed"
            raise outcome
    finally:
        running.leave(http)
        exchange.record.write()


class _Exchange:
    """Owns one request to a provider, from its sending to the end of its answer."""

    def __init__(self, http: Http, model: Model, request: Outgoing) -> None:
        self._http, self._model, self._request = http, model, request
        self.record = Record(model.name, request.operation)
        self._stream: Stream | None = None

    async def run(self, network: Network) -> Mapping[str, object]:
        try:
            await self._pass_on(ProviderClient(network, self._model))
        except TimeoutError:
            await self._fail(504, f"the provider was silent for {SILENCE_SECONDS:g} s")
        except frames.Damaged:
            await self._fail(502, "the provider's stream is damaged")
        except ServerError as error:
            await self._fail(502, str(error))
        return {}

    async def _pass_on(self, client: ProviderClient) -> None:
        request, record = self._request, self.record
        async with asyncio.timeout(SILENCE_SECONDS):
            response = await client.send(
                request.operation, wire.encode(request.fields), request.headers, request.query
            )
        with response:
            status = record.status = response.status
            if not (200 <= status < 300 or 400 <= status < 600):
                raise ServerError(
                    f"the provider answered HTTP {status}, and no redirect is followed; "
                    "correct its baseUrl"
                )
            clean = Cleaner(client.secrets, status)
            if status < 300 and response.media_type == _EVENTS:
                self._stream = answers.Events(record.usage, clean, request.hides_usage)
            elif status < 300 and response.media_type == frames.MEDIA_TYPE:
                self._stream = answers.Frames(record.usage, clean, request.wants_events)
            if self._stream:
                await self._pass_stream(response, self._stream, _headers(response, clean))
            else:
                await self._pass_whole(response, clean)

    async def _pass_whole(self, response: Response, clean: Cleaner) -> None:
        body, is_error = bytearray(), response.status >= 400
        while chunk := await self._next_chunk(response, len(body)):
            body += chunk
            if is_error and len(body) > MAX_ERROR_BYTES:
                # A part of it could end in half a key, which would not be recognised.
                said = f"The provider's error is larger than {MAX_ERROR_BYTES >> 10} KiB"
                body = bytearray(answers.error_body(said, response.status))
                break
        whole = clean(body)
        del body
        self.record.usage.note(whole)
        self.record.outcome = "provider_error" if is_error else "success"
        media_type = _value(response, "content-type", clean) or b"application/json"
        await self._http.respond(response.status, whole, _headers(response, clean), media_type)

    async def _pass_stream(self, response: Response, stream: Stream, headers: HeaderList) -> None:
        http = self._http
        media_type = _EVENTS if self._request.wants_events else response.media_type
        await http.start_stream(headers, media_type.encode())
        while chunk := await self._next_chunk(response, len(stream.pending)):
            await http.write(stream.feed(chunk))
            if not stream.pending:
                http.allowance.release()
        await http.write(stream.feed(b""))
        self.record.outcome = "success"
        await http.end()

    async def _next_chunk(self, response: Response, held: int) -> bytes:
        if held > wire.MAX_MESSAGE_BYTES:
            raise ServerError(f"the provider's answer, or one event of it, is larger than {_LIMIT}")
        await self._http.allowance.cover(held, self._model.url)
        async with asyncio.timeout(SILENCE_SECONDS):
            return await response.next_chunk()

    async def _fail(self, status: int, reason: str) -> None:
        self.record.outcome, self.record.reason = "failed", reason
        message = f"Model {self._model.name}: {reason}"
        if self._stream is None:
            raise HttpError(status, message)
        await self._http.write(self._stream.failure(message))
        await self._http.end()


def _headers(response: Response, clean: Cleaner) -> HeaderList:
    found = ((name.encode(), _value(response, name, clean)) for name in _RETURNED_HEADERS)
    return [(name, value) for name, value in found if value]


def _value(response: Response, name: str, clean: Cleaner) -> bytes:
    value = response.header(name) or ""
    return clean(value.encode()) if value and value.isascii() and value.isprintable() else b""
