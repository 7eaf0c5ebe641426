"""Keeps a console open from a terminal."""

import contextlib
import signal
import threading
import time
import webbrowser

import click

from pillion_cli.console import server
from pillion_cli.console.source import Source


def show(source: Source, port: int, open_browser: bool) -> None:
    """Prints the address, and returns at Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server.serving(source, port) as console, contextlib.suppress(KeyboardInterrupt):
        click.echo(f"The console is at {console.url}")
        click.echo("Anyone on this machine who has that address acts as you. Ctrl-C ends it.")
        if open_browser:
            # It is opened on a thread, because a text browser blocks until it is closed.
            address = console.single_use_url()
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while True:
            time.sleep(3600)
