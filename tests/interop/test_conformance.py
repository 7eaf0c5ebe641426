"""The official conformance suite, through a per-server endpoint to its reference server."""

import json
import shlex
import subprocess
import sys

import pytest
import yaml

from tests.interop.eras import LEGACY, MODERN
from tests.interop.ready import ready_proxy
from tests.interop.suite import run_suite
from tests.interop.tools import conformance_suite, installed, private_network
from tests.support.processes import ROOT, Process, free_port

SCORED = {LEGACY: 30, MODERN: 37}
UNSCORED = {
    LEGACY: {"json-schema-2020-12", "server-session-lifecycle"},
    MODERN: {
        "http-custom-header-server-validation",
        "http-header-validation",
        "json-schema-2020-12",
    },
}
# The checks that fail across eras, by the suite's revision and the server's era.
EXCLUDED = {
    # These tools send requests of their own, which the modern era lacks.
    (LEGACY, "modern"): {
        "elicitation-sep1034-general",
        "elicitation-sep1330-general",
        "tools-call-elicitation",
        "tools-call-sampling",
    },
    (MODERN, "legacy"): {
        # These tools return `input_required`, which the legacy era lacks.
        "sep-2322-elicitation-incomplete",
        "sep-2322-list-roots-incomplete",
        "sep-2322-missing-response-rerequests",
        "sep-2322-multi-round-r1",
        "sep-2322-multiple-inputs-incomplete",
        "sep-2322-non-tool-incomplete",
        "sep-2322-reject-tampered-state",
        "sep-2322-request-state-incomplete",
        "sep-2322-respect-client-capabilities",
        "sep-2322-result-type-included",
        "sep-2322-sampling-incomplete",
        # The server announces changes on modern streams only.
        "sep-2575-server-sends-prompts-list-changed-on-subscription",
        "sep-2575-server-sends-tools-list-changed-on-subscription",
    },
}


@pytest.fixture(scope="module")
def proxy():
    port = free_port()
    env = {"PYTHONPATH": str(installed("mcp_everything_server").parent)}
    command = sys.executable, "-m", "tests.interop.reference_server", port
    servers = [
        {"name": era, "url": f"http://127.0.0.1:{port}/{era}/mcp"}
        for era in ("both", "legacy", "modern")
    ]
    with (
        Process(*command, port=port, env=env, cwd=ROOT),
        ready_proxy(servers) as proxy,
    ):
        yield proxy


def scored(revision):
    package = installed("node_modules/@modelcontextprotocol/conformance")
    return set(yaml.safe_load((package / f"requirements/{revision}.yaml").read_text())["server"])


@pytest.mark.parametrize(
    ("revision", "upstream"),
    [
        (LEGACY, "both"),
        (MODERN, "both"),
        (MODERN, "legacy"),
        pytest.param(LEGACY, "legacy", marks=pytest.mark.long),
        pytest.param(LEGACY, "modern", marks=pytest.mark.long),
        pytest.param(MODERN, "modern", marks=pytest.mark.long),
    ],
)
def test_the_suite_passes(proxy, revision, upstream, tmp_path, capsys):
    required = scored(revision)
    assert len(required) == SCORED[revision]

    complaints = run_suite(
        f"{proxy.url}/servers/{upstream}/mcp", tmp_path, "--requirements", revision
    )

    passed = sum(not complaints[scenario] for scenario in required)
    with capsys.disabled():
        print(f"\n{revision}, server of era {upstream!r}: {passed} of {len(required)} ", end="")
    failed = {}
    for scenario in required | UNSCORED[revision]:
        failed |= complaints[scenario]
    assert set(failed) == EXCLUDED.get((revision, upstream), set()), json.dumps(failed, indent=1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "revision", "scenario"),
    [
        (LEGACY, LEGACY, "initialize"),
        (LEGACY, LEGACY, "sse-retry"),
        (LEGACY, LEGACY, "tools_call"),
        (MODERN, LEGACY, "sse-retry"),
        (LEGACY, MODERN, "http-custom-headers"),
        (MODERN, MODERN, "http-custom-headers"),
        (MODERN, MODERN, "http-invalid-tool-headers"),
        (MODERN, MODERN, "http-standard-headers"),
        (MODERN, MODERN, "json-schema-ref-no-deref"),
        (MODERN, MODERN, "request-metadata"),
        (MODERN, MODERN, "sep-2322-client-request-state"),
        (MODERN, MODERN, "tools_call"),
    ],
)
def test_the_proxy_passes_as_a_client(agent, revision, scenario):
    client = shlex.join([sys.executable, "-m", "tests.interop.suite_agent", agent])
    options = "--command", client, "--scenario", scenario, "--spec-version", revision
    # The suite's mock servers listen on every interface.
    command = *private_network(), *conformance_suite(), "client", *options
    assert subprocess.run(command, cwd=ROOT).returncode == 0
