"""Runs the conformance suite's server scenarios."""

import json
import re
import subprocess

from tests.interop.tools import conformance_suite


def run_suite(url, folder, *selection):
    """Each scenario's complaints. Warnings count, and so does a scenario that checked nothing."""
    command = [*conformance_suite(), "server", "--url", url, *selection]
    subprocess.run([*command, "--output-dir", folder], capture_output=True)
    complaints = {}
    for file in folder.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]
        checks = json.loads(file.read_text())
        complaints[scenario] = {
            check["id"]: check.get("errorMessage")
            for check in checks
            if check["status"] in ("FAILURE", "WARNING")
        }
        if not complaints[scenario] and all(check["status"] != "SUCCESS" for check in checks):
            complaints[scenario] = {scenario: "no check passed"}
    return complaints
