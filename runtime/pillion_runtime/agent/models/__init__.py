"""The providers, each behind `base.Model`."""

import httpx2

from pillion_runtime.agent.models.base import Model
from pillion_runtime.agent.settings import ModelSettings, SettingsError


def create(settings: ModelSettings, timeout: float) -> Model:
    try:
        return _create(settings, timeout)
    except OSError as error:
        raise SettingsError(f"cannot use SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None
    except (ValueError, httpx2.InvalidURL):
        # Its text quotes the URL, with any password.
        raise SettingsError("HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY is not valid") from None


def _create(settings: ModelSettings, timeout: float) -> Model:
    # Each SDK costs start time and memory, so only the one in use is imported.
    if settings.provider == "openai":
        from pillion_runtime.agent.models.openai import OpenAIModel

        return OpenAIModel(settings, timeout)
    from pillion_runtime.agent.models.anthropic import AnthropicModel

    return AnthropicModel(settings, timeout)
