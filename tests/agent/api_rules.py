"""What the providers' APIs refuse, as checks that read a request into one shape.

The rules come from the SDKs' types and the APIs' published errors, never from the agent's code.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field

import jsonschema

SIGNATURES = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}
DRAFT_2020 = jsonschema.Draft202012Validator(jsonschema.Draft202012Validator.META_SCHEMA)


class Refusal(Exception):
    pass


@dataclass
class Request:
    body: dict
    system: str = ""
    prompt: str = ""
    # Name to schema.
    tools: dict = field(default_factory=dict)
    turn: int = 0
    # The latest turn's results, in the order of its calls, with "Error: " before a failed one.
    results: list = field(default_factory=list)
    images: list = field(default_factory=list)
    headers: dict = field(default_factory=dict)


def require(condition, message):
    if not condition:
        raise Refusal(message)


def add_tool(request, name, schema, longest):
    require(re.fullmatch(rf"[a-zA-Z0-9_-]{{1,{longest}}}", name), f"invalid tool name {name}")
    require(name not in request.tools, "tool names must be unique")
    request.tools[name] = schema


def add_anthropic_tool(request, tool):
    place, schema = f"tools.{len(request.tools)}.custom.input_schema", tool["input_schema"]
    require(schema.get("type") == "object", f"{place}.type: must be object")
    require(
        schema.keys().isdisjoint(("oneOf", "allOf", "anyOf")),
        f"{place}: no oneOf, allOf or anyOf at the top level",
    )
    # The check is slow, and most tests have no schema to speak of.
    is_valid = schema == {"type": "object", "properties": {}} or DRAFT_2020.is_valid(schema)
    require(is_valid, f"{place}: it must match JSON Schema draft 2020-12")
    for key in schema.get("properties", ()):
        require(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key), f"{place}.properties: a bad key")
    add_tool(request, tool["name"], schema, 128)


def add_openai_tool(request, function):
    invalid, schema = f"Invalid schema for function '{function['name']}'", function["parameters"]
    require(
        schema.get("type") == "object"
        and schema.keys().isdisjoint(("oneOf", "anyOf", "allOf", "enum", "const", "not")),
        f"{invalid}: the top level must be a plain object",
    )
    require("properties" in schema, f"{invalid}: object schema missing properties")
    for key, value in schema["properties"].items():
        require(value.get("type") != "array" or "items" in value, f"{invalid}: {key} lacks items")
        require(value.get("type") != "text", f"{invalid}: {key} has an unknown type")
    add_tool(request, function["name"], schema, 64)


def signature(body, earlier, rest):
    """A thinking block is bound to the prompt, the tools, the messages and the rest of its turn."""
    bound = [text_of(body.get("system", "")), body.get("tools"), earlier, rest]
    return hashlib.sha256(json.dumps(bound, sort_keys=True).encode()).hexdigest()


def add_image(request, media_type, data):
    require(media_type in SIGNATURES, "unsupported image type")
    require(len(data) <= 5 << 20, "image exceeds 5 MB")
    require(base64.b64decode(data).startswith(SIGNATURES[media_type]), "could not process image")
    request.images.append(media_type)


def parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content):
    return "".join(part.get("text", "") for part in parts(content))


def read_anthropic(body):
    request = Request(
        body, text_of(body.get("system", "")), text_of(body["messages"][0]["content"])
    )
    require(body.get("max_tokens"), "max_tokens is required")
    require(body["messages"][-1]["role"] == "user", "the last message must be the user's")
    for tool in body.get("tools", []):
        add_anthropic_tool(request, tool)
    unanswered = []
    for place, message in enumerate(body["messages"]):
        blocks = parts(message["content"])
        require(blocks, "messages must have content")
        results = blocks[: len(unanswered)]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(
            answered == unanswered == [block.get("tool_use_id") for block in results],
            "each tool_use needs a tool_result at the start of the next message",
        )
        for block in blocks + [part for result in results for part in parts(result["content"])]:
            is_own = message["role"] == "assistant" and blocks[0]["type"] == "thinking"
            require(is_own or block["type"] != "text" or block["text"].strip(), "text is blank")
            if block["type"] == "thinking":
                expected = signature(body, body["messages"][:place], blocks[1:])
                require(block["signature"] == expected, "a thinking block's prefix has changed")
        request.results = [anthropic_result(request, block) for block in results]
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        request.turn += message["role"] == "assistant"
    return request


def anthropic_result(request, block):
    for part in parts(block["content"]):
        require(part["type"] in ("text", "image"), f"unknown content type {part['type']}")
        if part["type"] == "image":
            require(not block.get("is_error"), "an error's content must be text")
            add_image(request, part["source"]["media_type"], part["source"]["data"])
    return "Error: " * block.get("is_error", False) + text_of(block["content"])


def read_openai(body):
    request = Request(body)
    require(0 < len(body.get("tools", [None])) <= 128, "tools must hold 1 to 128 entries")
    for tool in body.get("tools", []):
        add_openai_tool(request, tool["function"])
    require(
        not (request.tools and body.get("model", "").startswith("gpt-6")),
        "This model takes no function tools in /v1/chat/completions. Use /v1/responses.",
    )
    unanswered = []
    for message in body["messages"]:
        role = message["role"]
        if role == "tool":
            require(message["tool_call_id"] in unanswered, "a tool message must answer a call")
            require(all(p["type"] == "text" for p in parts(message["content"])), "only text here")
            unanswered.remove(message["tool_call_id"])
            request.results.append(text_of(message["content"]))
            continue
        require(not unanswered, "tool_calls must be followed by a tool message for each")
        if role == "assistant":
            unanswered = openai_calls(message)
            request.turn, request.results = request.turn + 1, []
        elif role == "user":
            request.prompt = request.prompt or text_of(message["content"])
            for part in parts(message["content"]):
                if part["type"] == "image_url":
                    url = part["image_url"]["url"]
                    add_image(request, *url.removeprefix("data:").split(";base64,"))
        else:
            request.system += text_of(message["content"])
    require(not unanswered, "tool_calls must be followed by a tool message for each")
    return request


def openai_calls(message):
    require(message.get("tool_calls") != [], "tool_calls must not be empty")
    for call in message.get("tool_calls", []):
        require(call.get("id"), "a tool call needs an id")
        try:
            json.loads(call["function"]["arguments"])
        except ValueError:
            raise Refusal("arguments must be JSON") from None
    return [call["id"] for call in message.get("tool_calls", [])]


def read_responses(body):
    request = Request(body, body["instructions"], text_of(body["input"][0]["content"]))
    require("max_tokens" not in body and "messages" not in body, "an unknown parameter")
    require(0 < len(body.get("tools", [None])) <= 128, "tools must hold 1 to 128 entries")
    for tool in body.get("tools", []):
        require(tool.get("strict") is False, "a strict schema must require every property")
        add_openai_tool(request, tool)
    unanswered, reasoning = [], None
    for item in body["input"][1:]:
        if item["type"] == "reasoning":
            require(not unanswered, "no output was found for a function call")
            require(body.get("store", True) or item.get("encrypted_content"), "no such item")
            request.turn, request.results, reasoning = request.turn + 1, [], item["id"]
        elif item["type"] == "function_call":
            require(item["id"].startswith(f"fc_{reasoning}"), "a call lacks its reasoning item")
            unanswered.append(item["call_id"])
        elif item["type"] == "function_call_output":
            require(item["call_id"] in unanswered, "an output must answer a call")
            unanswered.remove(item["call_id"])
            request.results.append(text_of(item["output"]))
            for part in parts(item["output"]):
                if part["type"] == "input_image":
                    add_image(request, *part["image_url"].removeprefix("data:").split(";base64,"))
        else:
            require(item["phase"], "a message must keep its phase")
    require(not unanswered, "no output was found for a function call")
    return request
