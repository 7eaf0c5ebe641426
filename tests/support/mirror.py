"""An npm registry and a PyPI index that serve what two install scripts have downloaded.

The test cluster has no way out, so this is where the real npm and uv get the published servers.
"""

import contextlib
import functools
import io
import json
import re
import tarfile
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.processes import ROOT, missing

NPM_FOLDER, PYPI_FOLDER = ROOT / ".tools/bridge", ROOT / ".tools/packages"
EVERYTHING, FILESYSTEM, MEMORY = (
    f"@modelcontextprotocol/server-{name}@2026.8.31"
    for name in ("everything", "filesystem", "memory")
)
TIME, GIT = "mcp-server-time==2026.10.19", "mcp-server-git==2026.10.19"


@functools.cache
def _npm_packages():
    """Each package's folder, by name and version."""
    packages = defaultdict(dict)
    installed = json.loads((NPM_FOLDER / "node_modules/.package-lock.json").read_bytes())
    for path in installed["packages"]:
        manifest = json.loads((NPM_FOLDER / path / "package.json").read_bytes())
        packages[manifest["name"]][manifest["version"]] = NPM_FOLDER / path
    return dict(packages)


@functools.cache
def _tarball(folder):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(folder, "package", filter=lambda it: None if "node_modules" in it.name else it)
    return packed.getvalue()


def _npm(path, origin):
    name, _, file = path.partition("/-/")
    folders = _npm_packages()[name]
    if file:
        return "application/octet-stream", _tarball(folders[file.removesuffix(".tgz")])
    versions = {
        version: json.loads((folder / "package.json").read_bytes())
        | {"dist": {"tarball": f"{origin}/npm/{name}/-/{version}.tgz"}}
        for version, folder in folders.items()
    }
    packument = {"name": name, "versions": versions, "dist-tags": {"latest": max(versions)}}
    return "application/json", json.dumps(packument).encode()


def _pypi(path, origin):
    wheels = {wheel.name: wheel for wheel in (PYPI_FOLDER / "wheels").iterdir()}
    if path.endswith(".whl"):
        return "application/octet-stream", wheels[path].read_bytes()
    wanted = re.sub("[-.]", "_", path.strip("/"))
    names = [name for name in wheels if name.partition("-")[0].lower() == wanted]
    if not names:
        raise KeyError(path)
    return "text/html", "".join(f'<a href="{origin}/pypi/{n}">{n}</a>' for n in names).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        registry, _, path = unquote(self.path).lstrip("/").partition("/")
        try:
            serve = {"npm": _npm, "pypi": _pypi}[registry]
            status, (form, body) = 200, serve(path, f"http://{self.headers['Host']}")
        except KeyError:
            status, form, body = 404, "application/json", b'{"error": "Not found"}'
        self.send_response(status)
        self.send_header("Content-Type", form)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def serving(host="127.0.0.1", port=0):
    """Yields the origin, under which /npm and /pypi are the two registries."""
    for folder, tier in ((NPM_FOLDER, "bridge"), (PYPI_FOLDER, "cluster")):
        if not (folder / "installed").exists():
            missing(f"`tests/{tier}/install.sh`")
    with _Server((host, port), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
