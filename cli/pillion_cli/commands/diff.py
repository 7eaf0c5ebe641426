"""`pillion diff`."""

import click

from pillion_cli.commands import options


@click.command()
@click.argument("server", shell_complete=options.names_of("mcpservers"))
@click.argument("tool", required=False)
@options.cluster
@options.output
@click.option("--exit-code", is_flag=True, help="Exit with 3 if anything awaits approval.")
def command(
    server: str, tool: str | None, output: str, exit_code: bool, **target: str | None
) -> None:
    """Show the changes to a pinned server's tools.

    Invisible characters appear as escapes. `pillion approve` accepts what this showed last.
    """
    import msgspec

    from pillion_cli import terminal
    from pillion_cli.cluster import pins

    cluster = options.connect(target)
    review = pins.Review(cluster, server)
    changes = review.changes(tool)
    if output == "json":
        terminal.print_json({"changes": msgspec.to_builtins(changes)})
    elif changes:
        for change in changes:
            pins.show(change)
        click.echo(f"To accept: pillion approve {server} {options.repeated(target)}".rstrip())
    else:
        click.echo(f"Nothing of {review.label} awaits approval.")
    review.remember([change for change in changes if change.definition])
    if changes and exit_code:
        raise SystemExit(3)
