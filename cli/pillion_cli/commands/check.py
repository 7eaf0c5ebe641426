"""`pillion check`."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from pillion_cli import terminal
from pillion_cli.commands import options
from pillion_core.errors import PillionError
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_cli.checks.findings import Finding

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
@options.files("Check manifests, a folder of them or - for standard input, and no cluster.")
@click.option("-R", "--recursive", is_flag=True, help="With -f: also read folders inside folders.")
@click.option(
    "--exists",
    multiple=True,
    metavar="KIND/NAME",
    help="With -f: an object that is kept elsewhere, such as secret/github or 'secret/*'. "
    "May be repeated.",
)
@click.option("--broker/--no-broker", default=None, help="With -f: whether the cluster has one.")
@click.option("--settings", metavar="FILE", help="With -f: the webhook's, as for pillion inject.")
@options.output
@click.option("--strict", is_flag=True, help="Also fail on a warning, or a check that cannot run.")
def command(
    pod: str | None,
    all_namespaces: bool,
    files: tuple[str, ...],
    recursive: bool,
    exists: tuple[str, ...],
    broker: bool | None,
    settings: str | None,
    output: str,
    strict: bool,
    **target: str | None,
) -> None:
    """Find what keeps pods from their tools, and say how to fix it.

    It looks at a cluster or, with -f, at files alone. It changes nothing, and exits with 1 if a
    check fails.
    """
    findings: Iterable[Finding]
    if files:
        if pod or all_namespaces or target["context"] or target["kubeconfig"]:
            raise click.UsageError(
                "-f reads no cluster, so drop --pod, -A, --context, --kubeconfig"
            )
        findings = _of_files(files, recursive, target["namespace"], exists, broker, settings)
    elif recursive or exists or broker is not None or settings:
        raise click.UsageError("-R, --exists, --broker, --no-broker and --settings need -f")
    elif pod is not None and all_namespaces:
        raise click.UsageError("--pod needs one namespace, not -A")
    else:
        from pillion_cli.cluster.diagnosis import chain

        cluster = options.connect(target)
        findings = chain.walk(cluster, None if all_namespaces else cluster.namespace, pod)
    if not _report(findings, output, strict):
        raise SystemExit(1)


def _of_files(
    files: tuple[str, ...],
    recursive: bool,
    namespace: str | None,
    exists: tuple[str, ...],
    broker: bool | None,
    settings: str | None,
) -> "list[Finding]":
    from pillion_cli.checks import offline
    from pillion_cli.checks.files import given
    from pillion_cli.files import injection_settings

    try:
        existing = tuple(map(given.existing, exists))
    except PillionError as error:
        raise click.BadParameter(str(error), param_hint="--exists") from None
    chosen = injection_settings.load(settings, None) if settings else None
    within = namespace and namespace.strip()
    return offline.of_paths(files, recursive, within, given.Given(broker, chosen, existing))


def _report(findings: "Iterable[Finding]", output: str, strict: bool) -> bool:
    """Prints each finding as it comes, and returns whether the check has passed."""
    seen, heading = [], None
    for finding in findings:
        seen.append(finding)
        if output == "json":
            continue
        if finding.namespace != heading:
            heading = finding.namespace
            click.secho(f"\nNamespace {visible(heading or '')}", bold=True)
        _print(finding)
    counts = Counter(finding.result for finding in seen)
    passed = counts["ok"] == len(seen) if strict else not counts["failure"]
    if output == "json":
        terminal.print_json({"ok": passed, "checks": [finding.to_json() for finding in seen]})
    else:
        click.echo(
            f"\nPassed: {counts['ok']}. Failed: {counts['failure']}. "
            f"Warnings: {counts['warning']}. Not checked: {counts['unknown']}."
        )
    return passed


def _print(finding: "Finding") -> None:
    mark, colour = _MARKS[finding.result]
    click.secho(f"{mark:5}", fg=colour, nl=False)
    label = finding.check
    # A finding with no field names its object in its message.
    if finding.object and finding.field:
        kind, name, _, file = finding.object
        place = ": ".join(filter(None, [file, f"{kind} {name}".strip(), finding.field]))
        click.echo(f"{label:12} {visible(place, limit=1000)}")
        label = " " * 17
    click.echo(f"{label:12} {visible(finding.message, limit=2000)}")
    if finding.fix:
        click.echo(f"{'fix:':>17} {visible(finding.fix, limit=2000)}")
