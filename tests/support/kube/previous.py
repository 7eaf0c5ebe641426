"""The last release, as `make previous-images` leaves it: its images, its chart and its CLI."""

import contextlib
import os

import yaml

from tests.support.kube.helm import RELEASE, Release
from tests.support.kube.node import importing
from tests.support.processes import ROOT, missing

FOLDER = ROOT / ".tools/previous"
SOURCE = FOLDER / "source"
TAG = "previous"
RUNTIME_IMAGE = f"localhost/pillion-runtime:{TAG}"
# In this environment, `pillion` is the last release's command.
CLI = {"PYTHONPATH": os.pathsep.join(sorted(str(p.parent) for p in SOURCE.glob("*/pillion_*")))}


@contextlib.contextmanager
def installed(release):
    """Replaces the release, CRDs included, by a fresh install of the last one, for a while."""
    archives = list(FOLDER.glob("images/*.tar")) or missing("`make previous-images`")
    kubectl, image = release.kubectl, {"image": {"tag": TAG}}
    try:
        with importing(archives):
            done = release.helm("uninstall", RELEASE, "--wait")
            assert done.returncode == 0, done.stderr
            kubectl("delete", "crd", "--selector=app.kubernetes.io/part-of=pillion")
        known = yaml.safe_load((SOURCE / "charts/pillion/values.yaml").read_text())
        earlier = Release(kubectl, {k: v for k, v in release.values.items() if k in known})
        earlier.upgrade({"webhook": image, "runtime": image}, chart=SOURCE / "charts/pillion")
        yield
    finally:
        release.upgrade()
