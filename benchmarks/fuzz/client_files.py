"""A client's file gives valid objects or a clear problem. A variable's value is only in Secrets."""

import json
from pathlib import Path

from pillion_cli.files.clients import client_file, convert
from pillion_cli.files.clients.variables import Surroundings
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import Json
from pillion_kube.resources.mcpserver import MCPServer

SEEDS = (
    b'{"mcpServers":{"A b":{"command":"npx","args":["-y","p@1","--k=${K}"],"env":{"E":"${K}"}}}}',
    b'{"servers":{"a":{"type":"sse","url":"https://a.test/${env:K}","headers":{"H":"${K:-x}"}}}}',
    b'{"mcpServers":{"d":{"command":"docker","args":["run","-i","-e","K","-v","a:b","i:1","x"]}}}',
    b'{"mcpServers":{"r":{"command":"npx","args":["mcp-remote","https://a.test","--header","A:${K}"]}}}',
    b'{"mcpServers":{"u":{"command":"uvx --from p==1 q","timeout":60,"includeTools":["a"]}}}',
    b'[mcp_servers.a]\nurl="https://a.test"\nbearer_token_env_var="K"\ntool_timeout_sec=1.5\n',
    b'{"name":"a.b/c","version":"1","packages":[{"registryType":"npm","identifier":"p",'
    b'"version":"1","transport":{"type":"stdio"},"environmentVariables":[{"name":"K"}]}]}',
)
WORDS = (
    *(
        b"${K}",
        b"$K",
        b"${input:a}",
        b"${workspaceFolder}",
        b"\\u0000",
        b"\\ud800",
        b"\\n",
        b"\\u001b",
    ),
    *(b'"cwd":"a",', b'"disabled":true,', b'"oauth":{"clientId":"${K}"},', b'"timeout":1e99,'),
    *(
        b'"-e",',
        b'"--env",',
        b'"--with",',
        b'"sh","-c",',
        b"null",
        b"[]",
        b"{}",
        b"@",
        b"://",
        b":9",
    ),
)
MAX_INPUT = 500
VALUE = "v4lue0fTheVariable"
NOWHERE = Path("/nonexistent")


class _NoFiles(Surroundings):
    """Keeps a path that the fuzzer made up from naming a real file."""

    def locate(self, path: str) -> Path:
        return NOWHERE / "file"


def check(data: bytes) -> None:
    place = _NoFiles(NOWHERE / "mcp.json", {"K": VALUE}, NOWHERE, NOWHERE)
    for for_cluster in (True, False):
        try:
            if (file := client_file.parse("mcp.json", place.path, data, expected=True)) is None:
                return
            conversion = convert.convert(file, place, for_cluster=for_cluster)
        except PillionError as error:
            _check_said(str(error))
            return
        _check_said(*conversion.warnings)
        assert len({each.name for each in conversion.servers}) == len(conversion.servers)
        for server in conversion.servers:
            _check_said(server.label, server.problem or "", *server.warnings)
            assert bool(server.objects) != bool(server.problem or server.disabled)
            for body in server.objects:
                # This fails on half of a surrogate pair, which no manifest can hold.
                json.dumps(body, ensure_ascii=False).encode()
                if body["kind"] == "MCPServer":
                    MCPServer.parse(body)
                    assert not for_cluster or VALUE.encode() in data or not _shows_value(body)


def _shows_value(body: Json) -> bool:
    """A package's name and version may come from a variable. Neither can hold a login or query."""
    run = body["spec"].get("pillion", {}).get("run", {})
    package = "".join(run.get(kind, "") for kind in ("npm", "pypi", "image"))
    return json.dumps(body).count(VALUE) > package.count(VALUE)


def _check_said(*sentences: str) -> None:
    for sentence in sentences:
        assert sentence.isprintable()
        assert VALUE not in sentence
