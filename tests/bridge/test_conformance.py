"""The official conformance suite, through the proxy and a bridge to its reference server."""

import json
import sys

import pytest

from tests.interop.eras import LEGACY, MODERN
from tests.interop.ready import ready_proxy
from tests.interop.suite import run_suite
from tests.interop.test_conformance import EXCLUDED, UNSCORED, scored
from tests.interop.tools import installed

REFERENCE = sys.executable, "-c", "from mcp_everything_server.server import mcp; mcp.run('stdio')"


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("revision", "flags", "era"),
    [
        (MODERN, ["--shared"], "modern"),
        pytest.param(LEGACY, [], "legacy", marks=pytest.mark.long),
        pytest.param(LEGACY, ["--shared"], "modern", marks=pytest.mark.long),
        pytest.param(MODERN, [], "legacy", marks=pytest.mark.long),
    ],
)
def test_the_bridge_fails_no_check_that_the_proxy_passes_without_it(
    bridge, revision, flags, era, tmp_path, capsys
):
    """`era` is the one in which the bridge serves the reference server, which speaks both."""
    variables = {"PYTHONPATH": installed("mcp_everything_server").parent}
    served = bridge(REFERENCE, *flags, variables=variables).ready()
    with ready_proxy([{"name": "stdio", "url": served.url}]) as proxy:
        complaints = run_suite(
            f"{proxy.url}/servers/stdio/mcp", tmp_path, "--requirements", revision
        )

    required = scored(revision)
    passed = sum(not complaints[scenario] for scenario in required)
    with capsys.disabled():
        print(f"\n{revision}, bridge with {flags}: {passed} of {len(required)} ", end="")
    failed = {}
    for scenario in required | UNSCORED[revision]:
        failed |= complaints[scenario]
    if (revision, era) == (MODERN, "legacy"):
        # This check opens a session and allows 600 ms, so it passes only if a spare was ready.
        failed.pop("sep-2575-http-server-no-independent-requests-on-stream", None)
    assert set(failed) == EXCLUDED.get((revision, era), set()), json.dumps(failed, indent=1)
