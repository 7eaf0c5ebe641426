"""The client that the conformance suite runs: Pillion's controller code and sidecar, and a user.

The user opens what a login prints, and runs the command that a status or an agent's error names,
up to three times. Only the Kubernetes API is replaced, by objects in memory.
"""

import asyncio
import itertools
import json
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

import httpx2

from pillion_core import config
from pillion_core.client.http.addresses import is_loopback
from pillion_kube.login import urls
from tests.controller.oauth.world import TOKENS, World, consent
from tests.support.processes import PILLION, Process, free_port

# The suite expects this client ID, and never fetches it.
DOCUMENT = "https://conformance-test.local/client-metadata.json"
LOGINS = 3


def refuse_other_hosts():
    """Some scenarios name hosts on the internet."""
    usual = urls.problem
    urls.problem = lambda url, *rest: (
        usual(url, *rest) or (None if is_loopback(url) else "is not on loopback")
    )


def configure(world, url, scenario, given):
    authorization = TOKENS
    if "client-credentials" in scenario:
        credentials = {"clientID": given["client_id"]}
        if pem := given.get("private_key_pem"):
            world.put_secret("key", **{"private.pem": pem})
            signing = {"secretKeyRef": {"name": "key"}, "algorithm": given["signing_algorithm"]}
            credentials["clientAuthentication"] = {"privateKeyJWT": signing}
        authorization = {**TOKENS, "clientCredentials": credentials}
    world.put_secret(**{key: given[key] for key in ("client_id", "client_secret") if key in given})
    world.apply(url, authorization=authorization, oauth={"clientMetadataURL": DOCUMENT})


async def use_a_tool(world):
    """What an agent hears from a sidecar."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.json")
        path.write_bytes(config.dumps(config.build([(await world.resolve())[1]])))
        flags = [f"--config={path}", f"--port={port}", f"--admin-port={free_port()}"]
        with Process(*PILLION, "proxy", *flags, port=port):
            base = f"http://127.0.0.1:{port}/servers/notes/mcp/tools"
            listed = httpx2.post(f"{base}/list", timeout=30)
            if not (tools := listed.json().get("tools")):
                return listed.text
            call = {"name": tools[0]["name"], "arguments": {}}
            return httpx2.post(f"{base}/call", json=call, timeout=30).text


async def main(url):
    assert is_loopback(url), url
    refuse_other_hosts()
    world = World()
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    configure(world, url, os.environ["MCP_CONFORMANCE_SCENARIO"], given)
    for attempt in range(LOGINS + 1):
        failure = (await world.probe()).failure
        heard = failure.message if failure else await use_a_tool(world)
        print(heard)
        command = re.search(r"pillion auth login[^`\"]*", heard)
        if not command or attempt == LOGINS:
            return 1 if failure or json.loads(heard).get("isError") else 0
        words = shlex.split(command[0])
        scopes = [word for flag, word in itertools.pairwise(words) if flag == "--scope"]
        started = await world.start(force="--force" in words, scopes=scopes)
        if started.is_error or (await world.callback(await consent(started))).is_error:
            print(started.text if started.is_error else await world.status(started))
            return 1
    return 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[-1])))
