"""The steps of `pillion demo`. Every result that it prints comes from the real components."""

import asyncio
import json
import secrets
import select
import textwrap
from typing import Any

import click
import httpx2
import yaml
from prometheus_client.parser import text_string_to_metric_families

from pillion_cli import terminal
from pillion_cli.files.manifests import Manifest
from pillion_cli.local import local_proxy, questions
from pillion_controller.render.offline import render_manifests
from pillion_core import config, conventions
from pillion_core.client import listing
from pillion_core.client.connect import connect
from pillion_core.client.connection import Connection
from pillion_core.client.http.network import Network
from pillion_core.client.http.origin import Origin
from pillion_core.client.request import Request
from pillion_core.errors import PillionError
from pillion_core.mcp import wire
from pillion_runtime.samples import app, background
from pillion_webhook.inject.injection import decide
from pillion_webhook.inject.settings import Settings

Json = dict[str, Any]

_INDENT = "   "
_MANIFESTS = """\
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: docs}
spec:
  address: {value: "DOCS_URL"}
  headers:
    - name: X-Api-Key
      value: {valueFrom: {secretKeyRef: {name: docs, key: api-key}}}
  pillion:
    tools:
      rules:
        - tools: [add_note]
          require: '!args.text.contains("password")'
          message: Notes must not hold passwords.
      approval:
        - tools: [add_note]
---
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata: {name: tickets}
spec:
  address: {value: "TICKETS_URL"}
  transport: sse
"""
_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "agent"},
    "spec": {"containers": [{"name": "agent", "image": "your-agent"}]},
}


def tell() -> None:
    key = secrets.token_urlsafe()
    with (
        background.serving(app.build("docs", key=lambda: key)) as docs,
        background.serving(app.build("tickets", transport="sse", fail_every=2)) as tickets,
        questions.Questions() as asked,
    ):
        rendered = _describe_servers(f"{docs}/mcp", f"{tickets}/sse", key)
        with local_proxy.start(rendered, ["--log-level=error"], asked.proxy_end) as proxy:
            pod = _inject(proxy)
            variables = {
                each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]
            }
            asyncio.run(_act_as_agent(variables[conventions.URL_VARIABLE], proxy, asked))
    click.secho("\nNext", bold=True)
    _say("The same in your browser:      pillion demo --console")
    _say("Your own servers and program:  pillion run -f servers.yaml -- python agent.py")
    _say("A cluster:                     docs/install.md")


def _describe_servers(docs: str, tickets: str, key: str) -> config.Config:
    _step(1, "Two sample MCP servers start, and you describe them")
    refusal = httpx2.post(docs, json={}, trust_env=False, timeout=30).status_code
    _say(f"docs wants an API key (HTTP {refusal} without one). tickets fails every other call.\n")
    text = _MANIFESTS.replace("DOCS_URL", docs).replace("TICKETS_URL", tickets)
    _say(text.rstrip(), fg="cyan")
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "docs"},
        "stringData": {"api-key": key},
    }
    bodies = [*yaml.safe_load_all(text), secret]
    return render_manifests(Manifest("demo", body) for body in bodies).config


def _inject(proxy: local_proxy.LocalProxy) -> Json:
    _step(2, "The webhook adds a sidecar and two variables to a plain pod")
    pod: Json = decide(_POD, Settings(port=proxy.port, admin_port=proxy.admin_port)).apply(_POD)
    (agent,), (sidecar,) = pod["spec"]["containers"], pod["spec"]["initContainers"]
    (volume,), (mount,) = pod["spec"]["volumes"], sidecar["volumeMounts"]
    _say(f"  container {agent['name']} ({agent['image']})")
    for variable in agent["env"]:
        _say(f"+   {variable['name']}={variable['value']}", fg="green")
    _say(f"+ sidecar {sidecar['name']} ({sidecar['image']})", fg="green")
    _say(f"+   Secret {volume['secret']['secretName']} at {mount['mountPath']}", fg="green")
    _say("\nThe key is in that Secret, which only the sidecar mounts.")
    return pod


async def _act_as_agent(
    url: str, proxy: local_proxy.LocalProxy, asked: questions.Questions
) -> None:
    async with Network() as network:
        client = await connect(Origin(network, config.ServerConfig("sidecar", url=url), {}))
        _step(3, f"The agent lists its tools, over MCP at {conventions.URL_VARIABLE}")
        tools = (await listing.fetch(client, listing.TOOLS)).items
        rows = [[name, wire.read(tool, "description", str)] for name, tool in tools.items()]
        terminal.print_table(["TOOL", "DESCRIPTION"], rows, _INDENT)

        _step(4, "It calls a tool, and the sidecar adds the key")
        await _call(client, "docs__search", {"query": "sidecars"})

        _step(5, "It calls the flaky server, which answers 503, and the sidecar tries again")
        await _call(client, "tickets__search", {"query": "outage"})
        _say(f"Retries in the sidecar's metrics: {_retries(proxy)}")

        _step(6, "It makes a call that breaks a rule, and the sidecar refuses it")
        note = {"text": "The admin password is tulip"}
        await _call(client, "docs__add_note", note, may_fail=True)

        _step(7, "It makes a call that needs approval, and the sidecar holds it until a yes")
        approving = asyncio.create_task(_act_as_person(asked))
        await _call(client, "docs__add_note", {"text": "Release on Monday"})
        await approving
        await client.close()


async def _act_as_person(asked: questions.Questions) -> None:
    while not (asked.open or asked.has_ended):
        if select.select([asked], [], [], 0)[0]:
            asked.receive()
        await asyncio.sleep(0.01)
    for name, request in [*asked.open.items()]:
        _say(questions.describe(request), fg="yellow")
        _say("The demo says yes for you. In a cluster: pillion approvals approve NAME")
        asked.answer(name, True)


async def _call(client: Connection, tool: str, arguments: Json, *, may_fail: bool = False) -> None:
    _say(f"> {tool} {json.dumps(arguments)}")
    request = Request("tools/call", {"name": tool, "arguments": arguments})
    result = wire.plain(await client.request(request))
    texts = [block["text"] for block in result["content"]]
    if result.get("isError") and not may_fail:
        text = " ".join(texts)
        raise PillionError(f"the call failed: {text}; is an ARK_MCP_* variable set in this shell?")
    colour = "red" if result.get("isError") else "green"
    for text in texts:
        _say(textwrap.fill(text, 90, initial_indent="< ", subsequent_indent="  "), fg=colour)


def _retries(proxy: local_proxy.LocalProxy) -> int:
    metrics = httpx2.get(f"http://127.0.0.1:{proxy.admin_port}/metrics", trust_env=False).text
    return sum(
        int(sample.value)
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
        if sample.name == "ark_mcp_tool_call_retries_total"
        and sample.labels["result"] == "transient_error"
    )


def _step(number: int, title: str) -> None:
    click.secho(f"\n{number}. {title}", bold=True)


def _say(text: str, fg: str | None = None) -> None:
    click.secho(textwrap.indent(text, _INDENT), fg=fg)
