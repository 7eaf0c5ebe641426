"""`pillion completion`."""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    bash, zsh:  eval "$(pillion completion bash)"
    fish:       pillion completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "pillion", "_PILLION_COMPLETE", f"{shell}_source")
