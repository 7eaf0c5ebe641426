"""The programs that `install.sh` provides."""

import subprocess

from tests.support.processes import ROOT, missing, require_tool

INSTALLED = ROOT / ".tools/interop"


def installed(path):
    found = INSTALLED / path
    return found if found.exists() else missing("what tests/interop/install.sh installs")


def node_package(name):
    """The command that runs an installed npm package."""
    return require_tool("node"), str(installed(f"node_modules/{name}/dist/index.js"))


def conformance_suite():
    return node_package("@modelcontextprotocol/conformance")


def private_network():
    """A command prefix that gives a program a network of its own, with loopback only."""
    prefix = (
        *(require_tool("unshare"), "--map-root-user", "--net"),
        *("sh", "-c", '"$0" link set lo up && exec "$@"', require_tool("ip")),
    )
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        missing("permission to create a network namespace")
    return prefix
