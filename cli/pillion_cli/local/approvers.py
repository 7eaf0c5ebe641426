"""Finds the person who decides on gated calls when there is no cluster."""

from typing import TYPE_CHECKING

import click

from pillion_core.config import Config
from pillion_runtime.proxy.policy import gates, selection

if TYPE_CHECKING:
    from socket import socket

    from pillion_cli.local.attended import Attended


def for_selection(
    rendered: Config, servers: list[str] | None, agent: str | None
) -> "tuple[Attended, socket] | tuple[None, None]":
    """The terminal that asks, and the proxy's end of the way to it, if any call may be gated."""
    chosen = selection.Selection(None if servers is None else tuple(servers), agent)
    if not any(map(gates.has_any, selection.plan(rendered, chosen).grants.values())):
        return None, None
    from pillion_cli.local.attended import Attended
    from pillion_cli.local.keyboard import Keyboard
    from pillion_cli.local.questions import Questions

    if (keyboard := Keyboard.find()) is None:
        warning = "calls that need approval will be refused, as there is no terminal to ask on"
        click.echo(f"Warning: {warning}", err=True)
        return None, None
    questions = Questions()
    return Attended(keyboard, questions), questions.proxy_end
