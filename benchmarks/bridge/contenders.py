"""The three bridges. Each runs on the last core, and its servers beside the load generator."""

import shlex
import shutil
import subprocess
from pathlib import Path

from benchmarks.environments import python_with
from benchmarks.programs import CORES, Program
from pillion_core.errors import PillionError
from tests.support.processes import PILLION, ROOT, free_port

HERE = Path(__file__).parent
SUPERGATEWAY = "supergateway@4.0.0"
KEY = "the-benchmarks-key"


class Contender(Program):
    """Stopping it lets it end its servers, which a killed peer would leave behind."""

    def stop(self) -> None:
        self.popen.terminate()
        try:
            self.popen.wait(10)
        finally:
            super().stop()


def everything() -> list[str]:
    """The command of server-everything. Installs it when needed."""
    node = shutil.which("node")
    if node is None:
        raise PillionError("the benchmark needs Node 22: run `scripts/install-tools conda`")
    subprocess.run([ROOT / "tests/bridge/install.sh"], check=True)
    program = ROOT / ".tools/bridge/bin/mcp-server-everything"
    return ["taskset", "-c", str(CORES[0]), node, str(program)]


def pillion(server: list[str]) -> Contender:
    """As Pillion runs it: with a key to check, and a credential to look for in every message."""
    port = free_port()
    flags = "--port", port, "--host", "127.0.0.1", "--secret", "TOKEN"
    env = {"PILLION_BRIDGE_KEY": KEY, "TOKEN": "the-servers-token"}
    return Contender(*PILLION, "bridge", *flags, "--", *server, port=port, **env)


def supergateway(server: list[str]) -> Contender:
    folder, port = ROOT / ".tools" / SUPERGATEWAY, free_port()
    program = folder / "node_modules/.bin/supergateway"
    if not program.exists():
        print(f"Installing {SUPERGATEWAY} into {folder.relative_to(ROOT)}")
        # --before freezes the indirect dependencies too.
        npm = ["npm", "install", "--prefix", str(folder), "--before", "2026-12-24"]
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "error"]
        subprocess.run([*npm, *quiet, SUPERGATEWAY], check=True)
    flags = "--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"
    return Contender(
        *("node", "--require", HERE / "loopback.cjs", program, *flags),
        *("--port", port, "--stdio", f"exec {shlex.join(server)}"),
        port=port,
    )


def mcp_proxy(server: list[str]) -> Contender:
    python, port = python_with(HERE / "mcp-proxy-requirements.txt"), free_port()
    flags = "--port", port, "--log-level", "ERROR"
    return Contender(python, "-P", "-m", "mcp_proxy", *flags, "--", *server, port=port)
