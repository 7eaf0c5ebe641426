"""A plain HTTP API that records each request as it arrived, and fails when its path says so."""

import gzip
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict
    body: str


class Api(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.ending = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ending.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """The proxy hangs up on an answer that is too large."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    def requests(self):
        return [f"{each.method} {each.target}" for each in self.seen]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, body)
        self.server.seen.append(seen)
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        match url.path.split("/")[1:]:
            case ["do", "hang-up"]:
                self.close_connection = True
            case ["do", "wait"]:
                self.server.ending.wait()
                self.close_connection = True
            case ["do", "swell"]:
                self._answer(200, gzip.compress(b"a" * (5 << 20)), {"Content-Encoding": "gzip"})
            case ["do", "latin"]:
                self._answer(200, b"caf\xe9", {"Content-Type": "text/plain; charset=ISO-8859-1"})
            case ["do", "pdf"]:
                self._answer(200, b"%PDF\0\1", {"Content-Type": "application/pdf"})
            case ["do", "png"]:
                self._answer(200, b"\x89PNG", {"Content-Type": "image/png"})
            case ["do", "loop"]:
                self._answer(307, b"", {"Location": self.path})
            case ["do", "204"]:
                self._answer(204, b"")
            case ["do", status]:
                location = {"Location": query["to"]} if "to" in query else {}
                self._answer(int(status), b'{"error": "as asked"}', location)
            case _:
                self._answer(200, json.dumps(seen._asdict()).encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _any

    def _answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
