"""The sidecar settings that `pillion webhook` and `pillion inject` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pillion_cli.files import manifests
from pillion_core.errors import PillionError
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_webhook.inject.settings import Settings

_Command = TypeVar("_Command", bound=Callable[..., Any])


def options(command: _Command) -> _Command:
    """Gives the command `settings_file` and `image` arguments, for `load`."""
    settings_file = click.option(
        "--settings",
        "settings_file",
        metavar="FILE",
        help="The sidecar's image and defaults, as YAML or JSON.",
    )
    image = click.option("--image", help="The sidecar's image, in place of the one in --settings.")
    return settings_file(image(command))


def load(settings_file: str | None, image: str | None) -> "Settings":
    from pillion_webhook.inject import settings

    found = manifests.documents(settings_file) if settings_file else [{}]
    documents = [document for document in found if document is not None]
    try:
        # A failed `kubectl get` in a pipe must not pass for the default settings.
        if not documents:
            raise PillionError("it is empty; write {} for the defaults")
        if len(documents) > 1 or not isinstance(documents[0], dict):
            raise PillionError("expected one mapping")
        return settings.read(documents[0] | ({"image": image} if image else {}))
    except PillionError as error:
        raise PillionError(visible(f"{settings_file or '--image'}: {error}")) from None
