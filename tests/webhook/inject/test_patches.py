"""Each pod in ../pods lies beside its patch. Run with UPDATE_PATCHES=1 to rewrite the patches."""

import json
import os
from pathlib import Path

import pytest

from pillion_cli.files import injection_settings, manifests
from pillion_webhook.inject.injection import decide

FOLDER = Path(__file__).parent.parent / "pods"


@pytest.mark.parametrize("name", ["plain", "selected", "adopted", "meshed", "running"])
def test_the_patch_is_the_one_beside_the_pod(name):
    [pod] = manifests.load([FOLDER / f"{name}.pod.yaml"])
    decision = decide(pod.body, injection_settings.load(str(FOLDER / "settings.yaml"), None))
    expected = FOLDER / f"{name}.patch.json"
    if os.environ.get("UPDATE_PATCHES"):
        expected.write_text(json.dumps(decision.patch, indent=2) + "\n")
    assert decision.patch == json.loads(expected.read_text())
    assert decision.warnings == []
