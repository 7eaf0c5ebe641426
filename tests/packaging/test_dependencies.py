"""What the source imports, what pyproject.toml declares and what each image installs all agree."""

import ast
import functools
import importlib.metadata
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.processes import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DECLARED = [Requirement(text) for text in PROJECT["project"]["dependencies"]]
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
# uvicorn uses these when they are installed, and is slower without them.
SPEEDUPS = {"httptools", "uvloop"}


@functools.cache
def distributions():
    """By module and not by top-level package, since several share the name `opentelemetry`."""
    return {
        ".".join([*file.parts[:-1], file.name.partition(".")[0]]).removesuffix(".__init__"): name
        for distribution in importlib.metadata.distributions()
        for name in [canonicalize_name(distribution.name)]
        for file in distribution.files or ()
        if file.suffix in (".py", ".so")
    }


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def distribution_of(name):
    while name not in distributions():
        assert "." in name, f"{name} is imported, and nothing that is installed provides it"
        name = name.rpartition(".")[0]
    return distributions()[name]


@functools.cache
def needs(folder):
    """The distributions that a top-level folder imports, at any depth of any function."""
    names = {name for path in (ROOT / folder).rglob("*.py") for name in imported_names(path)}
    return third_party(names)


def third_party(names):
    found = {
        distribution_of(name)
        for name in names
        if name.partition(".")[0] not in sys.stdlib_module_names and not name.startswith("pillion_")
    }
    return found | SPEEDUPS if "uvicorn" in found else found


def test_the_project_declares_exactly_what_its_source_imports():
    imported = set().union(*(needs(package.partition("/")[0]) for package in PACKAGES))
    assert {requirement.name for requirement in DECLARED} == imported


@pytest.mark.parametrize("image", ["runtime", "webhook"])
def test_an_image_installs_exactly_what_its_folders_import(image):
    dockerfile = (ROOT / f"Dockerfile.{image}").read_text()
    (group,) = re.findall(r"^RUN .*/image-dependencies (\S+)$", dockerfile, re.MULTILINE)
    (copied,) = re.findall(r"^COPY (.+) /app/$", dockerfile, re.MULTILINE)
    imported = set().union(*map(needs, copied.split()))
    if "kube/" not in copied:
        # The CLI loads it only for the commands that talk to a cluster.
        imported.discard("kubernetes")
    assert set(PROJECT["dependency-groups"][group]) == imported


def test_the_runner_image_installs_exactly_what_the_runner_loads_and_its_two_programs():
    """It copies all of core and the runtime, but can run only the runner and the bridge."""
    program = (
        "import sys, pillion_runtime.runner.command, pillion_runtime.bridge.command;"
        "print(*(m.__file__ for n, m in sys.modules.items() if n.startswith('pillion_')))"
    )
    files = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    names = {name for file in files for name in imported_names(Path(file))}
    group = set(PROJECT["dependency-groups"]["runner-image"])
    assert group == third_party(names) | {"patchelf", "uv"}


def test_each_dependency_is_pinned_to_a_version_that_the_project_accepts():
    pins = re.findall(r"^(\S+)==(\S+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    versions = {canonicalize_name(name): version for name, version in pins}
    for requirement in DECLARED:
        assert versions[requirement.name] in requirement.specifier, requirement
