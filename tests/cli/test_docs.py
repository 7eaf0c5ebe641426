"""The pages about the command line are held to the commands themselves."""

import re

import click
import pytest
import yaml

from pillion_cli.files.manifests import Manifest
from pillion_cli.main import main
from pillion_controller.render.offline import render_manifests
from tests.support.processes import ROOT

PAGES = {
    name: (ROOT / f"docs/{name}.md").read_text()
    for name in ("broker", "check", "cli", "guardrails", "stdio", "troubleshooting")
}
# These have their reference on these pages. The others have a page of their own.
DESCRIBED = ("approve", "call", "check", "diff", "import", "run", "status", "tools")
DESCRIBED += tuple(f"approvals {name}" for name in ("approve", "deny", "list", "show"))


def commands(group=main, prefix=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        # A command may stand in for one that it imports only when it runs.
        command = command.make_context(name, [], resilient_parsing=True).command
        if not command.hidden:
            yield " ".join([*prefix, name]), command
        if isinstance(command, click.Group):
            yield from commands(command, (*prefix, name))


def flags(command):
    return {flag for each in command.params if isinstance(each, click.Option) for flag in each.opts}


def test_the_table_has_every_command_and_no_other():
    table = PAGES["cli"].partition("\n## ")[0]
    listed = set(re.findall(r"`pillion ([a-z]+(?: [a-z]+)?)", table))
    # These two do nothing without a subcommand.
    assert listed == dict(commands()).keys() - {"approvals", "auth"}


@pytest.mark.parametrize("name", DESCRIBED)
def test_every_flag_is_described(name):
    text = PAGES["cli"] + PAGES["check" if name == "check" else "guardrails"]
    written = set(re.findall(r"(?<![\w-])--?[A-Za-z][a-z-]*", text))
    assert flags(dict(commands())[name]) <= written


@pytest.mark.parametrize("page", PAGES)
def test_every_command_line_shown_uses_real_flags(page):
    known = dict(commands())
    lines = re.findall(r"(?:`|^|\$ )pillion ([a-z][^`#|\n]*)", PAGES[page], re.MULTILINE)
    assert lines
    for line in lines:
        words = line.partition(" -- ")[0].split()
        command = known.get(" ".join(words[:2])) or known[words[0]]
        assert {word for word in words if word.startswith("-")} <= flags(command), line


def test_the_guardrails_example_renders():
    text = re.search(r"```yaml\n(.*?)```", PAGES["guardrails"], re.DOTALL)[1]
    (server,) = render_manifests([Manifest("example", yaml.safe_load(text))]).config.servers
    assert server.requires == ("limits", "pins", "tool-policy")
    assert server.tools.pins == {}
