"""The chart's values, schema, reference page and version say the same thing."""

import json
import re

import pytest
import yaml

from pillion_core import __version__
from tests.support.kube.helm import CHART
from tests.support.processes import ROOT

VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
PAGE = (ROOT / "docs/values.md").read_text()


def leaves(values, prefix=""):
    for name, value in values.items():
        if value and isinstance(value, dict) and name not in ("resources", "dashboardLabels"):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def test_the_page_gives_every_value_with_its_default():
    rows = re.findall(r"^\| (`.+?`) \| `(.+?)` \|", PAGE, re.M)
    documented = {
        name: yaml.safe_load(default)
        for names, default in rows
        for name in re.findall("`(.+?)`", names)
    }
    assert documented == dict(leaves(VALUES))


def test_the_schema_has_no_value_that_values_yaml_lacks():
    def compare(schema, values, path):
        # A parent chart hands these two to every subchart.
        assert schema["properties"].keys() - {"global", "enabled"} <= values.keys(), path
        for name, value in values.items():
            if value and "properties" in schema["properties"][name]:
                compare(schema["properties"][name], value, f"{path}.{name}")

    compare(json.loads((CHART / "values.schema.json").read_text()), VALUES, "")


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


@pytest.mark.parametrize("path", ["docs/install.md", "examples/quickstart/quickstart.yaml"])
def test_instructions_name_the_current_images(path):
    tags = re.findall(r"pillion-(?:runner|runtime|webhook):(\S+)", (ROOT / path).read_text())
    assert set(tags) == {__version__}
