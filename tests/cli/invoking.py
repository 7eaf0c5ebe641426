"""Runs a command in this process, which saves a second of imports each time."""

import json

from click.testing import CliRunner

from pillion_cli.main import main


def invoke(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def data(*arguments):
    result = invoke(*arguments, "-o", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def problems(*arguments, result="failure"):
    """What `pillion check` finds, as the messages and fixes of each check with that result."""
    done = invoke("check", "-o", "json", *arguments)
    checks = json.loads(done.stdout)["checks"]
    assert done.exit_code == any(each["result"] == "failure" for each in checks)
    found = {}
    for each in checks:
        if each["result"] == result:
            assert each["fix"]
            found[each["check"]] = found.get(each["check"], "") + "{message}: {fix}\n".format(
                **each
            )
    return found
