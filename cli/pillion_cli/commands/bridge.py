"""`pillion bridge`. Its flags are defined in the runtime, which also runs it without the CLI."""

from typing import Any

import click


class _Deferred(click.Command):
    """Imports the real command only to run it, since the control plane's image lacks it."""

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        from pillion_runtime.bridge.command import command

        return command.make_context(*arguments, **options)


command = _Deferred("bridge", help="Serve a stdio MCP server over HTTP, at /mcp.")
