"""Chooses a task's instructions and model, between the variables and the sidecar's `/agent` page.

For a queue's task the variables win, as they did before Agents had Models. A Query names its
Agent, so there the Agent wins.
"""

from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin

from pillion_core import conventions
from pillion_runtime.agent.errors import PermanentError, ToolsUnavailableError
from pillion_runtime.agent.settings import AgentSettings, ModelSettings
from pillion_runtime.agent.tools.sidecar import AgentPage, ModelCard

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Briefing:
    """What a run starts with."""

    prompt: str
    model: ModelSettings
    output_schema: dict[str, Any] | None


def for_task(settings: AgentSettings, agent: AgentPage | None) -> Briefing:
    prompt = settings.system_prompt or (agent and agent.prompt.strip())
    if not prompt:
        raise _lacking("AGENT_SYSTEM_PROMPT is not set (the agent's instructions)", agent, "prompt")
    if settings.model.name:
        model = settings.model
    elif agent and agent.model:
        model = _relayed(settings, agent.model)
    else:
        raise _lacking("AGENT_MODEL is not set (the model's name at its provider)", agent, "Model")
    return Briefing(prompt, model, agent.output_schema if agent else None)


def for_query(settings: AgentSettings, agent: AgentPage | None) -> Briefing:
    if agent is None:
        raise ToolsUnavailableError("the sidecar does not know this run")
    if not (agent.model or settings.model.name):
        raise PermanentError(
            f"Agent {agent.name} has no Model; give it a modelRef, or create a Model named default"
        )
    model = _relayed(settings, agent.model) if agent.model else settings.model
    return Briefing(agent.prompt.strip(), model, agent.output_schema)


def _lacking(unset: str, agent: AgentPage | None, what: str) -> PermanentError:
    if agent is None:
        annotation = conventions.AGENT_ANNOTATION
        return PermanentError(f"{unset}, and the pod has no {annotation} annotation to supply that")
    return PermanentError(f"{unset}, and the pod's Agent has no {what}")


def _relayed(settings: AgentSettings, card: ModelCard) -> ModelSettings:
    """The sidecar adds the key, so none of this container's is sent."""
    if card.error:
        raise ToolsUnavailableError(card.error)
    limits = (card.properties.get(name) for name in _TOKEN_LIMITS)
    limit = next((each for each in limits if isinstance(each, int) and each > 0), None)
    return replace(
        settings.model,
        provider=card.api,
        name=card.model or card.name,
        base_url=urljoin(settings.sidecar_url or "", card.path),
        api_key=None,
        auth_token=None,
        max_tokens=limit or settings.model.max_tokens,
        resource=card.name,
        properties={k: v for k, v in card.properties.items() if k not in _TOKEN_LIMITS},
    )
