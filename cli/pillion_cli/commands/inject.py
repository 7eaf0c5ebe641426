"""`pillion inject`."""

import json

import click

from pillion_cli.commands import options
from pillion_cli.files import injection_settings, kube_yaml, manifests
from pillion_core.errors import PillionError


@click.command("inject")
@manifests.files_option
@injection_settings.options
@options.formats("yaml", "json", help="Default: yaml. With json, several objects come as a List.")
def command(
    files: tuple[str, ...], settings_file: str | None, image: str | None, output: str
) -> None:
    """Print pods and workloads as the webhook would patch them.

    Other kinds pass through, with a warning if they hold a pod template. Nothing is printed if the
    webhook would refuse a pod.
    """
    from pillion_webhook.inject import workloads

    settings = injection_settings.load(settings_file, image)
    objects, refusals = [], []
    for manifest in manifests.load(files):
        try:
            decision = workloads.decide(manifest.group, manifest.kind, manifest.body, settings)
        except PillionError as error:
            refusals.append(f"{manifest}: {error}")
            continue
        for warning in decision.warnings:
            click.echo(f"Warning: {manifest}: {warning}", err=True)
        objects.append(decision.apply(manifest.body))
    if refusals:
        raise PillionError("\n".join(refusals))
    if not objects:
        raise PillionError("the files hold no objects")
    if output == "yaml":
        click.echo(kube_yaml.dumps(objects), nl=False)
    else:
        everything = {"apiVersion": "v1", "kind": "List", "items": objects}
        click.echo(json.dumps(objects[0] if len(objects) == 1 else everything, indent=2))
