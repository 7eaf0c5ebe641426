"""The programs on the bench, and what they use. Needs Linux.

Whatever is measured runs on the last core. The load generator and the servers share the first.
"""

import ctypes
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from benchmarks import envoy_config
from benchmarks.environments import python_with
from pillion_core import config
from pillion_core.errors import PillionError
from tests.support.processes import PILLION, ROOT, Process, free_port

CORES = sorted(os.sched_getaffinity(0))
HERE = Path(__file__).parent
IMAGE_ENV = dict(re.findall(r"(PYTHON\w+)=(\S+)", (ROOT / "Dockerfile.runtime").read_text()))

NGINX_CONFIG = """
daemon off; master_process off; pid {folder}/pid; error_log stderr;
events {{}}
http {{
  access_log off; keepalive_requests 1000000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  upstream servers {{ server 127.0.0.1:{upstream}; keepalive 64; keepalive_requests 1000000; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{
      proxy_pass http://servers; proxy_http_version 1.1;
      proxy_set_header Connection ""; proxy_buffering off; proxy_buffer_size 64k;
      proxy_buffers 4 64k;
    }}
  }}
}}
"""


class Program(Process):
    """Entering waits until it listens. Its output is shown only if it dies by itself."""

    def __init__(self, *command: object, port: int, core: int = CORES[-1], **env: str) -> None:
        self.started = time.perf_counter()
        super().__init__("taskset", "-c", core, *command, port=port, env=env, cwd=ROOT)
        self.origin = f"http://127.0.0.1:{port}"
        self.url = f"{self.origin}/mcp"
        self.proc = Path(f"/proc/{self.popen.pid}")

    def __enter__(self) -> Self:
        super().__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        if self.popen.poll() is not None:
            print(self.output[-4000:], file=sys.stderr)
        self.stop()

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, finer than the ticks of /proc."""
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.popen.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)

    def mebibytes(self, field: str = "VmRSS") -> float:
        """Resident memory; with `VmHWM`, its peak."""
        kibibytes = re.findall(rf"{field}:\s*(\d+)", (self.proc / "status").read_text())
        return int(kibibytes[0]) / 1024

    def descriptors(self) -> int:
        return len(os.listdir(self.proc / "fd"))


class Upstream(Program):
    def __init__(self, *options: object, port: int | None = None) -> None:
        port = port or free_port()
        command = sys.executable, "-m", "benchmarks.upstream", port, *options
        super().__init__(*command, port=port, core=CORES[0])

    def server(self, name: str, era: str, reply: str, **fields: Any) -> config.ServerConfig:
        url = f"{self.origin}/{era}/{reply}/{name}"
        return config.ServerConfig(
            name, url=url, transport="sse" if reply == "sse" else "http", **fields
        )


class Pillion(Program):
    """`pillion proxy` as shipped, with its log line for each call and its metrics."""

    def __init__(
        self,
        servers: Sequence[config.ServerConfig],
        launcher: Sequence[object] = PILLION,
        flags: Sequence[object] = (),
        **env: str,
    ):
        self.folder = tempfile.TemporaryDirectory()
        self.file = Path(self.folder.name, "config.json")
        self.configure(servers)
        port = free_port()
        options = "--config", self.file, "--port", port, "--admin-port", free_port()
        super().__init__(*launcher, "proxy", *options, *flags, port=port, **IMAGE_ENV | env)

    def configure(self, servers: Sequence[config.ServerConfig]) -> None:
        draft = self.file.with_suffix(".new")
        draft.write_bytes(config.dumps(config.build(servers)))
        draft.replace(self.file)


class Bare(Program):
    def __init__(self, server: config.ServerConfig) -> None:
        port = free_port()
        command = sys.executable, "-m", "benchmarks.bare_forwarder", port, server.url
        super().__init__(*command, port=port)


class FastMCP(Program):
    def __init__(self, servers: Sequence[config.ServerConfig], shared: bool = True) -> None:
        python, port = python_with(HERE / "fastmcp-requirements.txt"), free_port()
        settings = {
            "servers": {
                each.name: {"url": each.url, "transport": each.transport} for each in servers
            },
            "timeout": servers[0].tool_call_timeout,
            "shared": shared,
        }
        super().__init__(
            # -P, or this folder's modules would shadow its own.
            *(python, "-P", HERE / "fastmcp_proxy.py", port, json.dumps(settings)),
            port=port,
            FASTMCP_CHECK_FOR_UPDATES="off",
            FASTMCP_TELEMETRY_MODE="off",
            FASTMCP_LOG_ENABLED="false",
        )


class Envoy(Program):
    """With one worker, and no access log."""

    def __init__(self, servers: Sequence[config.ServerConfig]) -> None:
        port = free_port()
        settings = json.dumps(envoy_config.build(port, servers))
        options = "--concurrency", 1, "--disable-hot-restart", "--log-level", "error"
        super().__init__(envoy_path(), "--config-yaml", settings, *options, port=port)


def envoy_path() -> Path:
    """The program itself, since the package's launcher would add a Python to its start."""
    environment = python_with(HERE / "envoy-requirements.txt").parents[1]
    return next(environment.glob("lib/*/site-packages/envoy/_bin/envoy"))


class Nginx(Program):
    def __init__(self, upstream: Upstream) -> None:
        self.folder, port = tempfile.TemporaryDirectory(), free_port()
        file = Path(self.folder.name, "nginx.conf")
        file.write_text(NGINX_CONFIG.format(folder=file.parent, port=port, upstream=upstream.port))
        super().__init__(nginx_path(), "-e", "stderr", "-c", file, port=port)


def nginx_path() -> str:
    if path := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"):
        return path
    raise PillionError("the benchmark needs nginx: install it, as with `apt-get install nginx`")
