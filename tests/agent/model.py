"""A local endpoint that speaks the providers' three APIs, strictly, and replies from a script."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.agent import api_rules

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 10, 6, 3


@dataclass
class Say:
    text: str = ""
    # (name, arguments). Arguments that are a string are sent as they are.
    calls: tuple = ()
    stop: str | None = None
    # Only Anthropic's API can leave the reasoning out.
    thinks: bool = True


@dataclass
class Raw:
    status: int
    body: object


def call(*calls):
    return Say(calls=calls)


def fail(status, message="scripted failure"):
    return Raw(status, {"type": "error", "error": {"type": "api_error", "message": message}})


def steps(*replies):
    """A script that gives these replies in turn, and then answers with the last results."""

    def script(request):
        done = request.turn >= len(replies)
        return Say(" | ".join(request.results)) if done else replies[request.turn]

    return script


def search_then_answer(request):
    searches = [(name, {"query": request.prompt}) for name in request.tools if "search" in name]
    return steps(call(*searches) if searches else Say(f"echo {request.prompt}"))(request)


def as_anthropic(say, request):
    turn, body = request.turn, request.body
    uses = [
        {"type": "tool_use", "id": f"toolu_{turn}_{number}", "name": name, "input": arguments}
        for number, (name, arguments) in enumerate(say.calls)
    ]
    stops = {"length": "max_tokens", "refusal": "refusal"}
    rest = [{"type": "text", "text": say.text}, *uses]
    signature = api_rules.signature(body, body["messages"], rest)
    thinking = {"type": "thinking", "thinking": "", "signature": signature}
    cached = CACHED_TOKENS if turn and "cache_control" in body else 0
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [thinking, *rest] if say.thinks else rest,
        "stop_reason": stops.get(say.stop, say.stop) or ("tool_use" if uses else "end_turn"),
        "usage": {
            "input_tokens": INPUT_TOKENS - cached,
            "cache_read_input_tokens": cached,
            "output_tokens": OUTPUT_TOKENS,
        },
    }


def as_openai(say, turn):
    message = {"role": "assistant", "content": say.text or None}
    for number, (name, arguments) in enumerate(say.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {"name": name, "arguments": text}
        sent = {"id": f"call_{turn}_{number}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(sent)
    stops = {"length": "length", "refusal": "content_filter"}
    reason = stops.get(say.stop, say.stop) or ("tool_calls" if say.calls else "stop")
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS if turn else 0},
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def as_response(say, request):
    chat = as_openai(say, request.turn)["choices"][0]["message"]
    reasoning = {"type": "reasoning", "id": f"rs_{request.turn}", "summary": []}
    if "reasoning.encrypted_content" in request.body.get("include", ()):
        reasoning["encrypted_content"] = "c2VhbGVk"
    calls = [
        {"type": "function_call", "id": f"fc_{reasoning['id']}_{each['id']}", "call_id": each["id"]}
        | each["function"]
        for each in chat.get("tool_calls", ())
    ]
    part = {"type": "output_text", "text": say.text}
    if say.stop == "refusal":
        part = {"type": "refusal", "refusal": say.text}
    remark = {"type": "output_text", "text": "Let me see."}
    messages = [
        {"type": "message", "role": "assistant", "phase": phase, "content": [content]}
        for phase, content in (("commentary", remark), ("final_answer", part))
    ]
    reason = {"length": "max_output_tokens", "refusal": None}.get(say.stop, say.stop)
    return {
        "object": "response",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": [reasoning, *messages, *calls],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS if request.turn else 0},
            "output_tokens": OUTPUT_TOKENS,
        },
    }


APIS = {
    "/v1/messages": (api_rules.read_anthropic, as_anthropic),
    "/v1/chat/completions": (api_rules.read_openai, lambda say, it: as_openai(say, it.turn)),
    "/v1/responses": (api_rules.read_responses, as_response),
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Workers are killed in the middle of a request.
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):
            super().handle()

    def do_POST(self):
        reply = self._reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        data = json.dumps(reply.body).encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def _reply(self, body):
        if self.path not in APIS:
            return fail(404, "no such route")
        read, write = APIS[self.path]
        try:
            request = read(body)
        except api_rules.Refusal as refusal:
            self.server.refusals.append(str(refusal))
            return fail(400, str(refusal))
        request.headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(request)
        reply = self.server.script(request)
        return reply if isinstance(reply, Raw) else Raw(200, write(reply, request))

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    """`script` maps an `api_rules.Request` to a `Say` or a `Raw`. It may block."""

    request_queue_size = 512

    def __init__(self, host="127.0.0.1", tls=None):
        super().__init__((host, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://{host}:{self.server_port}"
        self.script = search_then_answer
        self.requests, self.refusals = [], []

    def variables(self, provider="openai"):
        """Points both SDKs here, whatever the machine's own variables say.

        The provider "openai-responses" is OpenAI in that API.
        """
        provider, _, api = provider.partition("-")
        return {
            "AGENT_PROVIDER": provider,
            "AGENT_OPENAI_API": api,
            "AGENT_MODEL": "scripted",
            "AGENT_SYSTEM_PROMPT": "Be brief.",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "key-for-anthropic",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "key-for-openai",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
