"""A real model under llama.cpp, probed and called through `pillion run`."""

import json
import sys

import httpx2
import pytest

from pillion_controller.probing.models import probe
from tests.controller.render.files import render
from tests.models.objects import key_secret, model
from tests.models.provider import KEY
from tests.models.test_probes import LOCAL
from tests.support.processes import ROOT, Process, free_port, missing, pillion
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long
FOLDER = ROOT / ".tools/llama"

_AGENT = """
import json, os, anthropic, openai
models = os.environ["AGENT_MCP_URL"].removesuffix("mcp") + "models"
question = [{"role": "user", "content": "What is the capital of France?"}]
asked = {"model": "any", "messages": question, "max_tokens": 12, "extra_body": {"temperature": 0}}
chat = openai.OpenAI(base_url=f"{models}/chat", api_key="unused").chat.completions
messages = anthropic.Anthropic(base_url=f"{models}/messages", api_key="unused").messages
whole = chat.create(**asked)
parts = [chunk.choices[0].delta.content or "" for chunk in chat.create(**asked, stream=True)]
with messages.stream(**asked) as stream:
    message = stream.get_final_text()
answers = [whole.choices[0].message.content, "".join(parts), message]
print(json.dumps([answers, len(parts), whole.usage.prompt_tokens, whole.usage.completion_tokens]))
"""


@pytest.fixture(scope="module")
def manifests():
    if not (FOLDER / "installed").exists():
        missing("tests/models/llama/install.sh")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    flags = {"model": FOLDER / "model.gguf", "port": port, "api-key": KEY, "ctx-size": 256}
    flags |= {"host": "127.0.0.1", "threads": 1, "parallel": 1}
    command = [part for name, value in flags.items() for part in (f"--{name}", value)]
    with Process(FOLDER / "conda/bin/llama-server", *command, "--no-warmup", port=port):
        wait_until(lambda: httpx2.get(f"{url}/health").is_success, "the model", 120, interval=0.5)
        yield [key_secret(), model("chat", url=f"{url}/v1"), model("messages", "anthropic", url)]


async def test_a_probe_finds_it_available(manifests):
    for entry in render(*manifests).config.models:
        assert (await probe(entry, LOCAL)).status == "True"


def test_it_answers_both_sdks_which_have_no_key(manifests, tmp_path):
    file = tmp_path / "models.yaml"
    file.write_text("\n---\n".join(map(json.dumps, manifests)))
    flags = "-f", file, "--models=chat,messages", "--log-level=info"
    done = pillion("run", *flags, "--", sys.executable, "-c", _AGENT)
    assert done.returncode == 0, done.stderr
    answers, parts, *counts = json.loads(done.stdout)
    assert all("Paris" in answer for answer in answers), answers
    assert parts > 3
    records = [json.loads(line) for line in done.stderr.splitlines() if '"model request"' in line]
    assert [[each["input_tokens"], each["output_tokens"]] for each in records] == [counts] * 3
