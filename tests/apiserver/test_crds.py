"""What the API server makes of manifests. Everything here is a dry run."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from pillion_core.conventions import API_VERSION
from tests.kube.resources.schema_cases import INVALID, VALID, server
from tests.support.processes import ROOT


def dry_run(kubectl, *objects):
    items = "\n".join(map(json.dumps, objects))
    return kubectl.run("create", "--dry-run=server", "-ojson", "-f", "-", input=items)


def test_every_field_is_accepted(kubectl):
    done = dry_run(kubectl, *VALID)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_bad_field_is_refused_by_name(kubectl):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda case: dry_run(kubectl, case[0]), INVALID)
    for (manifest, field), done in zip(INVALID, results, strict=True):
        assert done.returncode != 0, manifest
        assert re.search(rf'{re.escape(field)}[:"]', done.stderr), done.stderr


def test_defaults_are_filled_in(kubectl):
    manifest = server(authorization={"tokenSecretRef": {"name": "tokens"}})
    spec = kubectl.create(manifest, "--dry-run=server")["spec"]
    assert (spec["transport"], spec["timeout"], spec["pollInterval"]) == ("http", "30s", "1m")
    assert spec["authorization"]["tokenSecretRef"]["expiresAtKey"] == "expires_at"
    assert "toolCallTimeout" not in spec


def test_kubectl_explains_a_field(kubectl):
    assert "retries included" in kubectl("explain", "mcpserver.spec.toolCallTimeout")


@pytest.mark.parametrize("page", ["mcpserver", "tool", "agent-resource"])
def test_the_manifests_of_a_reference_page_apply(kubectl, page):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
    documents = [document for block in blocks for document in yaml.safe_load_all(block)]
    objects = [each for each in documents if each.get("apiVersion") == API_VERSION]
    assert objects
    for each in objects:
        each["metadata"].pop("namespace", None)
    done = dry_run(kubectl, *objects)
    assert (done.returncode, done.stderr) == (0, "")
