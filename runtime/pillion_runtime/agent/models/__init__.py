"""The providers, each behind `base.Model`."""

from pillion_runtime.agent.models.base import Model
from pillion_runtime.agent.settings import ModelSettings


def create(settings: ModelSettings, timeout: float) -> Model:
    # Each SDK costs start time and memory, so only the one in use is imported.
    if settings.provider == "openai":
        from pillion_runtime.agent.models.openai import OpenAIModel

        return OpenAIModel(settings, timeout)
    from pillion_runtime.agent.models.anthropic import AnthropicModel

    return AnthropicModel(settings, timeout)
