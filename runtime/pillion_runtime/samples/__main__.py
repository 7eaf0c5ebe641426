"""`python -m pillion_runtime.samples`: one sample server."""

from pathlib import Path

import click
import uvicorn

from pillion_runtime.samples import app


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.option("--name", default="sample", help="The server's name, which its results mention.")
@click.option("--host", default="127.0.0.1", help="Use 0.0.0.0 in a pod.")
@click.option("--port", type=click.IntRange(1, 65535), default=8000)
@click.option(
    "--transport",
    type=click.Choice(["http", "sse"], case_sensitive=False),
    default="http",
    help="Streamable HTTP at /mcp, or HTTP+SSE at /sse.",
)
@click.option(
    "--api-key",
    envvar="SAMPLE_API_KEY",
    show_envvar=True,
    help=f"Require this value in the {app.KEY_HEADER} header.",
)
@click.option(
    "--api-key-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The same, from a file that is read on every request.",
)
@click.option(
    "--fail-every",
    type=click.IntRange(min=1),
    metavar="N",
    help="Answer the first tool call with 503, and every Nth after it.",
)
@click.option(
    "--description-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="While this file exists, its text is the description of `search`.",
)
def main(
    name: str,
    host: str,
    port: int,
    transport: str,
    api_key: str | None,
    api_key_file: Path | None,
    fail_every: int | None,
    description_file: Path | None,
) -> None:
    """Serve the tools `search`, `add_note` and `wait`."""

    def key() -> str:
        return api_key_file.read_text("utf-8-sig") if api_key_file else api_key or ""

    served = app.build(
        name,
        host=host,
        transport=transport,
        key=key if api_key or api_key_file else None,
        fail_every=fail_every,
        description_file=description_file,
    )
    # Clients hold streams open, so waiting for them would use up a pod's whole grace period.
    uvicorn.run(served, host=host, port=port, log_level="warning", timeout_graceful_shutdown=1)


if __name__ == "__main__":
    main()
