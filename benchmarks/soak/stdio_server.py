"""`stdio_server NAME ERA LEDGER`: a server for the bridge, which crashes and prints on request."""

import json
import os
import sys

from benchmarks.protocol import LEGACY, MODERN, expected_text
from benchmarks.soak import work

TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": is_read}}
    for name, is_read in (("read", True), (work.WRITE, False))
]
OFFER = {"capabilities": {"tools": {}}, "serverInfo": {"name": "stdio", "version": "1"}}
CACHING = {"ttlMs": 300_000, "cacheScope": "private"}
RESULTS: dict[str, dict[str, dict[str, object]]] = {
    "legacy": {
        "initialize": {"protocolVersion": LEGACY, **OFFER},
        "tools/list": {"tools": TOOLS},
        "ping": {},
    },
    "modern": {
        "server/discover": {"supportedVersions": [MODERN], **OFFER, **CACHING},
        "tools/list": {"tools": TOOLS, **CACHING},
    },
}


def main(server: str, era: str, ledger: str) -> None:
    books, token = work.Work(ledger), os.environ["SERVER_TOKEN"]
    for line in sys.stdin:
        message = json.loads(line)
        if "id" not in message or "method" not in message:
            continue
        result, fault = RESULTS[era].get(message["method"]), None
        if message["method"] == "tools/call":
            given = message["params"]["arguments"]
            n = given["n"]
            # In the legacy era the process is the session.
            party = books.party_of("process" if era == "legacy" else None, given["party"])
            if message["params"]["name"] == work.WRITE:
                books.note(n, server, party, work.WRITE)
            if fault := books.next_fault(n, given["faults"]):
                books.note(n, server, party, fault)
            text = work.answer(n, given["size"], server, party, server) + token * given["echoes"]
            result = {"content": [{"type": "text", "text": expected_text(n, 0, text)}]}
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        if result is None:
            reply["error"] = {"code": -32601, "message": "Method not found"}
        else:
            reply["result"] = result | {"resultType": "complete"} if era == "modern" else result
        if fault == "crash":
            sys.exit(f"crashing with {token}")
        if fault == "banner":
            print(f"a log line with {token}")
        if fault != "stall":
            sys.stdout.write(json.dumps(reply)[: -2 if fault == "garbled" else None] + "\n")
            sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
