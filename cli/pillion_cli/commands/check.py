"""`pillion check`."""

from collections import Counter

import click

from pillion_cli import terminal
from pillion_cli.commands import options
from pillion_core.text import visible

_MARKS = {
    "ok": ("ok", "green"),
    "warning": ("WARN", "yellow"),
    "failure": ("FAIL", "red"),
    "unknown": ("?", "cyan"),
}


@click.command()
@options.pod("Also look inside this pod's sidecar.")
@options.cluster
@options.all_namespaces
@options.output
@click.option("--strict", is_flag=True, help="Also fail on a warning, or a check that cannot run.")
def command(
    pod: str | None, all_namespaces: bool, output: str, strict: bool, **target: str | None
) -> None:
    """Find what keeps pods from their tools, and say how to fix it.

    It changes nothing, and exits with 1 if a check fails.
    """
    from pillion_cli.cluster.diagnosis import chain

    if pod is not None and all_namespaces:
        raise click.UsageError("--pod needs one namespace, not -A")
    findings, heading = [], None
    cluster = options.connect(target)
    for finding in chain.walk(cluster, None if all_namespaces else cluster.namespace, pod):
        findings.append(finding)
        if output == "json":
            continue
        if finding.namespace != heading:
            heading = finding.namespace
            click.secho(f"\nNamespace {visible(heading or '')}", bold=True)
        mark, colour = _MARKS[finding.result]
        click.secho(f"{mark:5}", fg=colour, nl=False)
        click.echo(f"{finding.check:12} {visible(finding.message)}")
        if finding.fix:
            click.echo(f"{'fix:':>17} {visible(finding.fix)}")
    counts = Counter(finding.result for finding in findings)
    passed = counts["ok"] == len(findings) if strict else not counts["failure"]
    if output == "json":
        terminal.print_json({"ok": passed, "checks": [finding.to_json() for finding in findings]})
    else:
        click.echo(
            f"\nPassed: {counts['ok']}. Failed: {counts['failure']}. "
            f"Warnings: {counts['warning']}. Not checked: {counts['unknown']}."
        )
    if not passed:
        raise SystemExit(1)
