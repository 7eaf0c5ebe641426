"""The chart, rendered or installed with the real helm."""

import json
import subprocess

import yaml

from tests.support.processes import ROOT, require_tool

CHART = ROOT / "charts/pillion"
RELEASE = "pillion"
SYSTEM = "pillion-system"


def helm(*arguments, values=None):
    """Runs helm and returns the finished process, whatever its exit code."""
    command = [require_tool("helm"), f"--namespace={SYSTEM}", *map(str, arguments)]
    if values is not None:
        command.append("--values=-")
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def template(values=None, *flags):
    """The objects of `helm template`."""
    done = helm("template", RELEASE, CHART, "--kube-version=1.34.0", *flags, values=values or {})
    assert done.returncode == 0, done.stderr
    return [document for document in yaml.load_all(done.stdout, yaml.CSafeLoader) if document]


def merged(base, changes):
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    return {**base, **{key: merged(base.get(key), value) for key, value in changes.items()}}


class Release:
    """The chart in one cluster. `kubectl` is bound to the chart's namespace."""

    def __init__(self, kubectl, values):
        self.kubectl, self.values = kubectl.within(SYSTEM), values

    def helm(self, *arguments, values=None):
        return helm(f"--kubeconfig={self.kubectl.kubeconfig}", *arguments, values=values)

    def try_upgrade(self, changes=None, *flags, chart=CHART):
        """Installs or upgrades, with `changes` over the first values, and returns the process."""
        values = merged(self.values, changes or {})
        return self.helm("upgrade", "--install", RELEASE, chart, *flags, values=values)

    def upgrade(self, changes=None, *flags, chart=CHART):
        """The same, but it must succeed, and waits until the release is ready."""
        done = self.try_upgrade(changes, "--wait", "--timeout=110s", *flags, chart=chart)
        assert done.returncode == 0, done.stderr + self.kubectl.report()
        return done.stdout
