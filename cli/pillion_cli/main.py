"""The root command. It imports a subcommand only when that one runs, which keeps sidecars light."""

import importlib
import pkgutil

import click

from pillion_cli import commands
from pillion_core import __version__
from pillion_core.errors import PillionError


class LazyGroup(click.Group):
    """Finds commands by their modules' names, and prints Pillion's errors as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({each.name for each in pkgutil.iter_modules(commands.__path__)} - {"options"})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except PillionError as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            # Each image holds only the components that run in it.
            raise click.ClickException(
                f"this command needs {error.name}, which is not in this image; "
                "run it from a full install of Pillion"
            ) from None


def _own_servers() -> str | None:
    from pillion_cli import own_servers

    return own_servers.from_environment(click.get_current_context().params["port"])


@click.group(
    cls=LazyGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "default_map": {"proxy": {"inline": _own_servers}},
    },
)
@click.version_option(__version__, prog_name="pillion")
def main() -> None:
    """Give agents on Kubernetes their MCP tools."""
