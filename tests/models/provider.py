"""One local endpoint with all four providers' paths, keys and streams, on the scripted APIs."""

import base64
import contextlib
import json
import re
import struct
import threading
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.agent import api_rules
from tests.agent.model import APIS, Say

KEY = "sk-test-4f9a8b7c6d5e4f3a2b1c"
MODEL = "model-1"
ARN = "arn:aws:bedrock:us-east-1:1:inference-profile/us.model-1:0"
FRAMES = "application/vnd.amazon.eventstream"
EVENTS = "text/event-stream; charset=utf-8"

_KEY_HEADERS = {"anthropic": ("x-api-key", ""), "azure": ("api-key", "")}
_OPENAI = "(?P<api>chat/completions|responses)"
_ROUTES = {
    "openai": f"/v1/{_OPENAI}",
    "azure": f"/openai(?:/v1|/deployments/(?P<model>[^/]+))?/{_OPENAI}",
    "anthropic": "/v1/(?P<api>messages)",
    "bedrock": "/model/(?P<model>[^/]+)/(?P<api>invoke|converse)(?P<stream>.*-stream)?",
}
# The second is what Anthropic's own client for Bedrock sends.
_BEDROCK_VERSIONS = ("bedrock-2023-05-31", "2026-10-21")
_LISTS = ("/v1/models", "/openai/models", "/openai/v1/models", "/async-invoke")


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: dict | None


@dataclass
class Reply:
    status: int
    # JSON, or an iterable of bytes that are each sent at once. None among them cuts the connection.
    body: object
    media_type: str = "application/json"
    headers: tuple = ()


def error(status, message, **fields):
    return Reply(status, {"error": {"message": message, **fields}, "message": message})


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def frame(payload, kind="chunk", type="event"):
    named = {":message-type": type, f":{type}-type": kind, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + b"\7" + len(value).to_bytes(2) + value.encode()
        for name, value in named.items()
    )
    if kind == "chunk":
        payload = {"bytes": base64.b64encode(json.dumps(payload).encode()).decode()}
    body = json.dumps(payload).encode()
    data = struct.pack("!2I", 16 + len(headers) + len(body), len(headers))
    data += zlib.crc32(data).to_bytes(4) + headers + body
    return data + zlib.crc32(data).to_bytes(4)


def chat_events(answer, body):
    head = {name: answer[name] for name in ("id", "created", "model")}
    counts = (body.get("stream_options") or {}).get("include_usage")
    head |= {"object": "chat.completion.chunk", **({"usage": None} if counts else {})}
    for letter in answer["choices"][0]["message"]["content"]:
        yield {**head, "choices": [{"index": 0, "delta": {"content": letter}}]}
    if counts:
        yield {**head, "choices": [], "usage": answer["usage"]}


def response_events(answer, body):
    for letter in answer["output"][-1]["content"][0]["text"]:
        yield {"type": "response.output_text.delta", "delta": letter}
    yield {"type": "response.completed", "response": answer}


def message_events(answer, body):
    usage = answer["usage"]
    start = {**answer, "content": [], "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for letter in answer["content"][-1]["text"]:
        delta = {"type": "text_delta", "text": letter}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    counts = {"output_tokens": usage["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": counts}
    yield {"type": "message_stop"}


_STREAMS = {
    "chat/completions": chat_events,
    "responses": response_events,
    "messages": message_events,
}


def converse(body, is_streamed):
    text = f"echo {body['messages'][0]['content'][0]['text']}"
    usage = {"usage": {"inputTokens": 10, "outputTokens": 3, "totalTokens": 13}}
    if not is_streamed:
        message = {"role": "assistant", "content": [{"text": text}]}
        return Reply(200, {"output": {"message": message}, "stopReason": "end_turn", **usage})
    deltas = (frame({"delta": {"text": letter}}, "contentBlockDelta") for letter in text)
    return Reply(200, [*deltas, frame(usage, "metadata")], FRAMES)


def answer(provider, route, query, seen):
    """Raises Refusal for what that provider would refuse."""
    api, body, require = route["api"], seen.body, api_rules.require
    require(body.keys() & {"messages", "input"}, "a prompt is required")
    model = unquote(route.get("model") or "") or body.get("model")
    require(model in (MODEL, ARN), f"no model {model}")
    if provider == "azure":
        require(("api-version" in query) != ("/v1/" in seen.path), "api-version")
        is_old = query.get("api-version", ["9"])[0] < "2024-09"
        require(not (is_old and "stream_options" in body), "unknown field stream_options")
    if provider == "anthropic":
        require(seen.headers.get("anthropic-version"), "anthropic-version is required")
    if api == "converse":
        return converse(body, route["stream"])
    if provider == "bedrock":
        require(body.get("anthropic_version") in _BEDROCK_VERSIONS, "invalid API version")
        require(not body.keys() & {"model", "stream"}, "extra inputs are not permitted")
        api = "messages"
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
    read, write = APIS[f"/v1/{api}"]
    request = read(body)
    whole = write(Say(f"echo {request.prompt}"), request)
    if route.get("stream"):
        return Reply(200, map(frame, message_events(whole, body)), FRAMES)
    if body.get("stream"):
        done = [b"data: [DONE]\n\n"] * (api == "chat/completions")
        return Reply(200, [*map(event, _STREAMS[api](whole, body)), *done], EVENTS)
    return Reply(200, whole)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, json.loads(body or "null"))
        self.server.seen.append(seen)
        reply = (self.server.script or self.server.by_the_rules)(seen)
        self.close_connection = reply is None or not self._send(reply)

    do_GET = do_POST

    def _send(self, reply):
        self.send_response(reply.status)
        for name, value in (("Content-Type", reply.media_type), *reply.headers):
            self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        is_json = isinstance(reply.body, dict)
        for part in [json.dumps(reply.body).encode()] if is_json else reply.body:
            if part is None:
                return False
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")
        return True

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """A path's first segment names the provider. `script` maps a `Seen` to a `Reply` or None."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.key, self.script, self.seen = KEY, None, []

    def base_url(self, provider):
        return f"{self.url}/{provider}{'/v1' * (provider == 'openai')}"

    def by_the_rules(self, seen):
        url = urlsplit(seen.path)
        provider, path = re.fullmatch("/([^/]*)(.*)", url.path).groups()
        route = re.fullmatch(_ROUTES.get(provider, "$^"), path)
        is_list = provider in _ROUTES and path.startswith(_LISTS)
        if not (route if seen.method == "POST" else is_list):
            return error(404, "no such route")
        name, scheme = _KEY_HEADERS.get(provider, ("authorization", "Bearer "))
        if (given := seen.headers.get(name, "")) != scheme + self.key:
            key = given.removeprefix(scheme)
            return error(401, f"Incorrect API key {key}, or {key[:6]}********{key[-4:]}")
        if seen.method == "GET":
            listed = Reply(200, {"data": [{"id": MODEL}]})
            return listed if path in _LISTS else error(404, "none", code="model_not_found")
        try:
            return answer(provider, route.groupdict(), parse_qs(url.query), seen)
        except api_rules.Refusal as refusal:
            return error(400, str(refusal))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
