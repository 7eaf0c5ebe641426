import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.support.processes import ROOT, free_port


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_the_demo_runs_from_a_built_wheel_outside_the_checkout(tmp_path):
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*pip, "--python", python, "install", "--no-index", "--no-deps", wheel], check=True
    )
    # This lends it our dependencies. The .pth files among them, which lead to the checkout, are
    # not read, so Pillion itself can come only from the wheel.
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    paths = subprocess.check_output([python, "-c", "import sys; print(*sys.path)"], text=True)
    assert ROOT / "cli" not in map(Path, paths.split())
    page = files_in(ROOT / "cli/pillion_cli/console/static")
    assert Path("index.html") in page
    assert files_in(site / "pillion_cli/console/static") == page

    # Many laptops have a proxy set, and the demo must not send loopback traffic to it.
    environment = {"HTTP_PROXY": f"http://127.0.0.1:{free_port()}"}
    done = subprocess.run(
        [tmp_path / "venv/bin/pillion", "demo"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    for line in (
        "HTTP 401 without one",
        "+   AGENT_MCP_URL=http://127.0.0.1:",
        "+ sidecar pillion-proxy",
        "tickets__add_note",
        "< docs results for sidecars",
        "< tickets results for outage",
        "Retries in the sidecar's metrics: 1",
        "Notes must not hold passwords.",
        "Approval needed: add_note on docs",
        # The refused note would have been the first.
        "< docs saved note 1",
    ):
        assert line in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 100
