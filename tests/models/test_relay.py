"""The sidecar's relay, with the providers' own SDKs as its clients."""

import http.client
import json
import subprocess
import sys
import threading
import time

import anthropic
import openai
import pytest

from tests.agent.model import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from tests.models.objects import agent, from_secret, key_secret, model, override
from tests.models.provider import ARN, EVENTS, FRAMES, KEY, MODEL, Reply, error, event, frame
from tests.models.sidecar import Sidecar
from tests.support.processes import ROOT, free_port, missing
from tests.support.waiting import wait_until

HELLO = [{"role": "user", "content": "hi"}]
CHAT = {"model": "another", "messages": HELLO}
MESSAGE = {**CHAT, "max_tokens": 9}
CHAT_PATH = "/models/openai/chat/completions"
SELECTED = "openai,anthropic,azure,azure-v1,azure-old,bedrock,down,broken,absent"


def manifests(endpoint, key=KEY):
    azure, own = endpoint.base_url("azure"), [{"name": "X-Team", "value": {"value": "own"}}]
    properties = {"temperature": {"value": "0.2"}, "user": from_secret("user")}
    return [
        key_secret(key),
        key_secret("someone", "user"),
        *(model(name, name, endpoint.base_url(name)) for name in ("openai", "anthropic")),
        model("azure", "azure", azure, apiVersion="2025-04-01-preview"),
        model("azure-old", "azure", azure, apiVersion="2024-02-01"),
        model("azure-v1", "azure", f"{azure}/openai/v1/"),
        model("bedrock", "bedrock", endpoint.base_url("bedrock"), modelArn=ARN),
        model("down", url=f"http://127.0.0.1:{free_port()}/v1"),
        model("broken", apiKey=from_secret("gone")),
        model("unselected", url=endpoint.base_url("openai")),
        model("default", url=endpoint.base_url("openai"), headers=own, properties=properties),
        agent(overrides=[override("x-team", "agent's")]),
    ]


@pytest.fixture(scope="module")
def sidecar(endpoint):
    with Sidecar(manifests(endpoint), "--agent=helper", f"--models={SELECTED}") as running:
        yield running
        assert KEY not in running.output


def client(sidecar, sdk, path):
    url, options = f"{sidecar.url}/models/{path}", {"api_key": "callers-own", "max_retries": 0}
    if sdk is openai.AzureOpenAI:
        return sdk(azure_endpoint=url, api_version="2024-10-21", **options)
    region = {"aws_region": "us-east-1"} if sdk is anthropic.AnthropicBedrock else {}
    return sdk(base_url=url, **options, **region)


def chat(sdk):
    return sdk.chat.completions.create(**CHAT).choices[0].message.content


def chat_stream(sdk):
    chunks = sdk.chat.completions.create(**CHAT, stream=True)
    return "".join(chunk.choices[0].delta.content for chunk in chunks)


def response(sdk):
    answer = sdk.responses.create(model="another", instructions="", input=HELLO)
    return answer.output[-1].content[0].text


def response_stream(sdk):
    events = sdk.responses.create(model="another", instructions="", input=HELLO, stream=True)
    return "".join(each.delta for each in events if each.type.endswith(".delta"))


def message(sdk):
    return sdk.messages.create(**MESSAGE).content[-1].text


def message_stream(sdk):
    with sdk.messages.stream(**MESSAGE) as stream:
        return stream.get_final_text()


WAYS = [
    *((openai.OpenAI, "openai", ask) for ask in (chat, chat_stream, response, response_stream)),
    (openai.OpenAI, "openai/v1", chat),
    *((openai.OpenAI, "azure", ask) for ask in (chat, chat_stream, response)),
    *((openai.OpenAI, "azure-v1", ask) for ask in (chat, response_stream)),
    *((openai.AzureOpenAI, "azure", ask) for ask in (chat, chat_stream, response)),
    (openai.AzureOpenAI, "azure-v1", chat),
    *((anthropic.Anthropic, "anthropic", ask) for ask in (message, message_stream)),
    *((anthropic.Anthropic, "bedrock", ask) for ask in (message, message_stream)),
    (anthropic.AnthropicBedrock, "bedrock", message),
]


def tokens(sidecar, name):
    return [
        sidecar.count("tokens", model=name, type=type) for type in ("input", "output", "cached")
    ]


def wait_for_tokens(sidecar, name, before, added):
    expected = [old + new for old, new in zip(before, added, strict=True)]
    wait_until(lambda: tokens(sidecar, name) == expected, f"{expected} tokens")


@pytest.mark.parametrize(("sdk", "path", "ask"), WAYS, ids=lambda it: getattr(it, "__name__", it))
def test_an_sdk_with_no_key_is_answered_and_its_tokens_are_counted(
    sidecar, provider, sdk, path, ask
):
    name = path.partition("/")[0]
    before = tokens(sidecar, name)
    with client(sidecar, sdk, path) as caller:
        assert ask(caller) == "echo hi"
    [seen] = provider.seen
    assert "callers-own" not in str(seen)
    wait_for_tokens(sidecar, name, before, [INPUT_TOKENS, OUTPUT_TOKENS, 0])


@pytest.mark.parametrize("name", ["openai", "anthropic", "bedrock"])
def test_cached_tokens_are_counted_among_the_input(sidecar, provider, name):
    before, path = tokens(sidecar, name), "chat/completions" if name == "openai" else "messages"
    turns = [*HELLO, {"role": "assistant", "content": "yes"}, *HELLO]
    body = {**MESSAGE, "messages": turns, "cache_control": {"type": "ephemeral"}, "stream": True}
    assert sidecar.post(f"/models/{name}/v1/{path}", body).status_code == 200
    wait_for_tokens(sidecar, name, before, [INPUT_TOKENS, OUTPUT_TOKENS, CACHED_TOKENS])


@pytest.mark.parametrize(
    ("path", "sent_to"),
    [
        ("openai/embeddings", "/openai/v1/embeddings"),
        ("anthropic/v1/messages/count_tokens", "/anthropic/v1/messages/count_tokens"),
        ("azure-old/completions", f"/deployments/{MODEL}/completions?api-version=2024-02-01"),
        ("bedrock/model/arn:a%2Fb/converse", "profile%2Fus.model-1:0/converse"),
    ],
)
def test_other_operations_reach_their_place_and_come_back_unchanged(
    sidecar, provider, path, sent_to
):
    answer = '{"text": "\N{SNOWMAN}",  "n": 1.10}'.encode()
    provider.script = lambda _: Reply(200, [answer])
    assert sidecar.post(f"/models/{path}", {}).content == answer
    assert provider.seen[0].path.endswith(sent_to)


def test_a_sidecar_loads_none_of_the_relay_until_a_model_is_called():
    code = "import sys, pillion_runtime.proxy.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pillion_runtime.proxy.endpoints.app" in loaded
    assert not [name for name in loaded if ".proxy.models" in name or name.endswith(".provider")]


def test_a_caller_that_asks_for_a_streams_usage_gets_it(sidecar, provider):
    with client(sidecar, openai.OpenAI, "openai") as sdk:
        options = {"stream": True, "stream_options": {"include_usage": True}}
        *_, last = sdk.chat.completions.create(**CHAT, **options)
    assert last.usage.completion_tokens == OUTPUT_TOKENS


def test_an_azure_version_that_cannot_count_a_stream_is_not_asked_to(sidecar, provider):
    with client(sidecar, openai.OpenAI, "azure-old") as sdk:
        assert chat_stream(sdk) == "echo hi"


def test_a_stream_arrives_while_the_provider_is_still_writing(sidecar, provider):
    received = threading.Event()

    def parts():
        yield event({"choices": [{"delta": {"content": "first"}}]})
        yield event({"choices": [{"delta": {"content": str(received.wait(30))}}]})

    provider.script = lambda _: Reply(200, parts(), EVENTS)
    with client(sidecar, openai.OpenAI, "openai") as sdk:
        chunks = sdk.chat.completions.create(**CHAT, stream=True)
        assert next(chunks).choices[0].delta.content == "first"
        received.set()
        assert next(chunks).choices[0].delta.content == "True"


def test_a_caller_that_hangs_up_ends_the_providers_stream(sidecar, provider):
    ended = threading.Event()

    def parts():
        try:
            while True:
                yield b": still here\n\n"
                time.sleep(0.01)
        finally:
            ended.set()

    provider.script = lambda _: Reply(200, parts(), EVENTS)
    before = sidecar.count("requests", outcome="cancelled")
    with sidecar.http.stream("POST", sidecar.url + CHAT_PATH, json=CHAT) as stream:
        assert next(stream.iter_lines()) == ": still here"
    assert ended.wait(30)
    assert sidecar.count("requests", outcome="cancelled") > before


def test_the_agent_is_told_of_its_model_and_the_relay_adds_the_rest(sidecar, provider):
    card = sidecar.get("/agent").json()["model"]
    assert card == sidecar.get("/models/default").json()
    assert card == {
        "name": "default",
        "provider": "openai",
        "api": "openai",
        "model": MODEL,
        "path": "/models/default",
        "properties": {"temperature": 0.2},
    }
    body = b'{"user": "forged", "messages": %b}'
    sidecar.post(f"{card['path']}/chat/completions", body % json.dumps(HELLO).encode())
    [seen] = provider.seen
    assert (seen.headers["x-team"], seen.body["user"]) == ("agent's", "someone")


def test_none_of_the_callers_headers_or_query_is_sent_but_those_that_choose_a_feature(
    sidecar, provider
):
    stray = ("Authorization", "x-api-key", "Cookie", "X-Forwarded-For", "Pillion-User", "X-Other")
    headers = {
        **dict.fromkeys(stray, "stray"),
        "anthropic-beta": "a,b",
        "anthropic-version": "2026-10-21",
    }
    for name in ("anthropic", "bedrock"):
        answer = sidecar.post(
            f"/models/{name}/v1/messages?beta=true&x=stray", MESSAGE, headers=headers
        )
        assert answer.status_code == 200
    direct, invoked = provider.seen
    assert "stray" not in str(provider.seen)
    assert direct.path == "/anthropic/v1/messages?beta=true"
    assert direct.headers["anthropic-version"] == invoked.body["anthropic_version"] == "2026-10-21"
    assert (direct.headers["anthropic-beta"], invoked.body["anthropic_beta"]) == ("a,b", ["a", "b"])


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "unselected/chat/completions", 404),
        ("GET", "unselected", 404),
        ("POST", "absent/chat/completions", 403),
        ("POST", "broken/chat/completions", 403),
        ("GET", "openai/chat/completions", 405),
        ("DELETE", "openai/responses/resp_1", 404),
        ("POST", "openai/files", 404),
        ("POST", "openai/v1/messages", 404),
        ("POST", "anthropic/v1/messages/batches", 404),
        ("POST", "openai/chat/completions/../../files", 404),
        ("POST", "openai/chat/completions%2f%2e%2e%2ffiles", 404),
        ("POST", "openai/chat/completions%0a", 404),
        ("POST", "openai/../unselected/chat/completions", 404),
        ("POST", "azure/openai/deployments/../chat/completions", 404),
        ("POST", "bedrock/model/../../invoke", 404),
    ],
)
def test_only_inference_paths_of_selected_models_are_relayed(
    sidecar, provider, method, path, status
):
    # Other clients would take the dots out of the path themselves.
    connection = http.client.HTTPConnection(sidecar.url.removeprefix("http://"))
    connection.request(method, f"/models/{path}", json.dumps(CHAT))
    with connection.getresponse() as answer:
        assert (answer.status, provider.seen) == (status, [])
        assert path.partition("/")[0] in json.load(answer)["error"]["message"] or status == 405
    connection.close()


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"[]", 400), (b"{", 400), (b'{"Model": "a"}', 400), (b"\xff", 400), (b" " * (17 << 20), 413)],
    ids=["list", "cut", "case", "bytes", "large"],
)
def test_a_bad_body_is_refused_unsent(sidecar, provider, body, status):
    assert (sidecar.post(CHAT_PATH, body).status_code, provider.seen) == (status, [])


def test_a_refused_key_is_reported_without_it_and_a_rotated_one_is_followed(sidecar, provider):
    provider.key = "sk-next-9z8y7x6w5v4u3t2s1r"
    with client(sidecar, openai.OpenAI, "openai") as sdk:
        with pytest.raises(openai.AuthenticationError) as caught:
            chat(sdk)
        assert caught.value.body == {"message": "Incorrect API key [redacted], or [redacted]"}
        sidecar.apply(manifests(provider, provider.key))
        try:
            assert chat(sdk) == "echo hi"
        finally:
            sidecar.apply(manifests(provider))


def test_an_error_keeps_its_status_and_advice_and_is_not_repeated(sidecar, provider):
    headers = ("Retry-After", "7"), ("X-Request-Id", KEY), ("Set-Cookie", "a=b")
    provider.script = lambda _: Reply(429, {"error": {"message": "slow down"}}, headers=headers)
    with (
        client(sidecar, anthropic.Anthropic, "anthropic") as sdk,
        pytest.raises(anthropic.RateLimitError, match="slow down") as caught,
    ):
        message(sdk)
    returned = caught.value.response.headers
    assert (returned["retry-after"], returned["x-request-id"]) == ("7", "[redacted]")
    assert ("set-cookie" in returned, len(provider.seen)) == (False, 1)


@pytest.mark.parametrize(
    ("reply", "status", "said"),
    [
        (None, 502, "outcome is unknown"),
        (Reply(200, [b'{"id"', None]), 502, "outcome is unknown"),
        (Reply(307, {}, headers=[("Location", "/openai/v1/files")]), 502, "no redirect"),
        (Reply(200, [b" " * (17 << 20)]), 502, "larger than 16 MiB"),
        (error(500, KEY * 9000), 500, "larger than 64 KiB"),
    ],
    ids=["silent", "cut", "redirect", "large", "large-error"],
)
def test_a_faulty_answer_is_an_error_and_nothing_is_sent_again(
    sidecar, provider, reply, status, said
):
    provider.script = lambda _: reply
    answer = sidecar.post(CHAT_PATH, CHAT)
    assert (answer.status_code, len(provider.seen)) == (status, 1)
    assert said in answer.json()["error"]["message"]


def test_a_provider_that_is_down_is_named(sidecar):
    with (
        client(sidecar, openai.OpenAI, "down") as sdk,
        pytest.raises(openai.InternalServerError, match="Model down: cannot connect"),
    ):
        chat(sdk)


FAULTS = [
    ("openai", Reply(200, [b'data: {"choi', None], EVENTS), "outcome is unknown"),
    ("openai", Reply(200, [b"data: " + b"x" * (17 << 20)], EVENTS), "larger than 16 MiB"),
    ("anthropic", Reply(200, [event({"type": "ping"}), None], EVENTS), "outcome is unknown"),
    ("bedrock", Reply(200, [frame({"type": "ping"})[:-1]], FRAMES), "damaged"),
    (
        "bedrock",
        Reply(200, [frame({"message": KEY}, "throttlingException", "exception")], FRAMES),
        r"throttlingException: \[redacted\]",
    ),
]


@pytest.mark.parametrize(("name", "reply", "said"), FAULTS, ids=range(len(FAULTS)))
def test_a_stream_that_breaks_makes_the_sdk_raise(sidecar, provider, name, reply, said):
    provider.script = lambda _: reply
    sdk, ask = (
        (openai.OpenAI, chat_stream) if name == "openai" else (anthropic.Anthropic, message_stream)
    )
    errors = openai.APIError, anthropic.APIError
    with client(sidecar, sdk, name) as caller, pytest.raises(errors, match=said):
        ask(caller)


_BOTO = """
import sys, anthropic, boto3
bedrock = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=sys.argv[1])
asked = {"modelId": "any", "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
print(bedrock.converse(**asked)["output"]["message"]["content"][0]["text"])
events = bedrock.converse_stream(**asked)["stream"]
print("".join(e["contentBlockDelta"]["delta"]["text"] for e in events if "metadata" not in e))
sdk = anthropic.AnthropicBedrock(base_url=sys.argv[1], aws_region="us-east-1")
hello = [{"role": "user", "content": "hi"}]
with sdk.messages.stream(model="any", max_tokens=9, messages=hello) as stream:
    print(stream.get_final_text())
"""


@pytest.mark.long
def test_awss_own_sdk_reads_bedrocks_streams(sidecar, provider):
    packages = ROOT / ".tools/llama/boto"
    if not packages.exists():
        missing("tests/models/llama/install.sh")
    # With these, the SDK looks for no credentials beyond its variables.
    env = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "unused")
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    before = tokens(sidecar, "bedrock")
    done = subprocess.run(
        [sys.executable, "-c", _BOTO, f"{sidecar.url}/models/bedrock"],
        env={**env, "PYTHONPATH": str(packages)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "echo hi\n" * 3, done.stderr
    wait_for_tokens(sidecar, "bedrock", before, [3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS, 0])
