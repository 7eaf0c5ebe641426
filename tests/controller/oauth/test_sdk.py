"""Only a cluster that uses OAuth pays for the official SDK."""

import subprocess
import sys


def test_the_controller_and_the_broker_start_without_it():
    code = "import sys, pillion_controller.app, pillion_controller.broker.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pillion_controller.oauth.provider" in loaded
    assert "mcp" not in loaded
