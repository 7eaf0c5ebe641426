"""The models' APIs. A provider's module has a class `Provider` that is a `base.Model`."""

import importlib

import httpx2

from pillion_runtime.agent.models.base import Model
from pillion_runtime.agent.settings import ModelSettings, SettingsError


def create(settings: ModelSettings, timeout: float) -> Model:
    # Each SDK costs start time and memory, so only the one in use is imported.
    provider = importlib.import_module(f"{__name__}.{settings.provider}")
    try:
        model: Model = provider.Provider(settings, timeout)
    except OSError as error:
        raise SettingsError(f"cannot use SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None
    except (ValueError, httpx2.InvalidURL):
        # The error's own text is left out, because it quotes the URL with any password.
        raise SettingsError("HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY is not valid") from None
    return model
