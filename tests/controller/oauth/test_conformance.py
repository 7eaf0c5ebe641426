"""The official suite's client `auth/*` scenarios. docs/oauth.md explains each miss."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.controller.oauth import conformance_grants
from tests.interop.tools import INSTALLED, conformance_suite, private_network
from tests.support.processes import ROOT

SINCE_2025 = """
    metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd pre-registration
    scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined
    scope-step-up scope-retry-limit
    token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none
"""
SINCE_2026 = """
    resource-mismatch offline-access-scope offline-access-not-supported
    authorization-server-migration metadata-issuer-mismatch iss-supported iss-not-advertised
    iss-supported-missing iss-wrong-issuer iss-unexpected iss-normalized
"""
SCORED = {"2025-11-25": SINCE_2025.split(), "2026-07-28": (SINCE_2025 + SINCE_2026).split()}
UNSCORED = [
    "2025-03-26-oauth-metadata-backcompat",
    "client-credentials-basic",
    "client-credentials-jwt",
    "dpop",
    "dpop-nonce",
    *conformance_grants.SCENARIOS,
]
MISSED = ["2025-03-26-oauth-endpoint-fallback"]
# The suite passes these for a client that merely crashes, so Pillion must give the right reason.
REFUSALS = {
    "resource-mismatch": "does not cover the server's address",
    "metadata-issuer-mismatch": "the metadata names the issuer",
    "iss-supported-missing": "promises to name itself (iss)",
    "iss-wrong-issuer": "names another issuer (iss)",
    "iss-unexpected": "names another issuer (iss)",
    "iss-normalized": "names another issuer (iss)",
    "scope-retry-limit": "--scope",
}
QUICK = {("scope-step-up", "2026-07-28")}
CASES = [
    *((scenario, revision) for revision, scenarios in SCORED.items() for scenario in scenarios),
    *((scenario, None) for scenario in UNSCORED + MISSED),
]


@pytest.mark.parametrize(
    ("scenario", "revision"),
    [pytest.param(*case, marks=[] if case in QUICK else pytest.mark.long) for case in CASES],
)
def test_scenario(scenario, revision):
    module = "grants" if scenario in conformance_grants.SCENARIOS else "client"
    client = shlex.join([sys.executable, "-m", f"tests.controller.oauth.conformance_{module}"])
    flags = [f"--command={client}", f"--scenario=auth/{scenario}", "--timeout=100000"]
    flags += [f"--spec-version={revision}"] if revision else []
    command = [*private_network(), *conformance_suite(), "client", *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert f"OVERALL: {'FAILED' if scenario in MISSED else 'PASSED'}" in output, output
    assert REFUSALS.get(scenario, "") in output


def test_no_scenario_is_left_out():
    def named(text, line):
        return set(re.findall(rf"^  - auth/(\S+){line}", text, re.MULTILINE))

    listing = subprocess.check_output([*conformance_suite(), "list", "--client"], text=True)
    assert named(listing, " ") == {scenario for scenario, _ in CASES}
    requirements = INSTALLED / "node_modules/@modelcontextprotocol/conformance/requirements"
    for revision, scenarios in SCORED.items():
        assert named((requirements / f"{revision}.yaml").read_text(), "$") == set(scenarios)
