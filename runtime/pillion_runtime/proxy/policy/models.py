"""Which Models a pod may call, with which headers, and what it is told about them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from pillion_core import headers
from pillion_core.config import Agent, Config, Model, ModelRef
from pillion_core.text import visible

# Among a pod's names: all of the namespace's Models.
EVERY = "*"
# The API that an agent speaks. The relay translates it for Azure and Bedrock.
APIS = {"openai": "openai", "azure": "openai", "anthropic": "anthropic", "bedrock": "anthropic"}


def granted(
    config: Config,
    names: Collection[str],
    agent: Agent | None,
    parameters: Mapping[str, str] | None = None,
    secret_parameters: Collection[str] = (),
) -> dict[str, Model]:
    """The named Models and the Agent's. `parameters` are a Query's, if this is for its run."""
    known = {model.name: model for model in config.models}

    def find(name: str) -> Model:
        return known.get(name) or Model(name, withheld="this namespace has no such Model")

    models = {name: find(name) for name in (known if EVERY in names else names)}
    if reference := agent and agent.model:
        model = find(reference.name)
        models[reference.name] = _for_agent(model, reference, parameters or {}, secret_parameters)
    return models


def overridden(model: Model, given: Mapping[str, str], secret_names: Iterable[str]) -> Model:
    """The Model with these headers in place of its own of the same names."""
    for name, value in given.items():
        if problem := headers.problem(name, value):
            return Model(model.name, withheld=f"header {visible(name, limit=80)}: {problem}")
    return replace(
        model,
        headers=headers.merge(model.headers, given),
        secret_headers=(*model.secret_headers, *secret_names),
    )


def card(model: Model, prefix: str = "") -> dict[str, Any]:
    """What an agent needs in order to call the Model. It holds no address and no header."""
    if model.withheld:
        return {"name": model.name, "error": f"Model {model.name} is withheld: {model.withheld}"}
    return {
        "name": model.name,
        "provider": model.provider,
        "api": APIS[model.provider],
        "model": model.model,
        "path": f"{prefix}/models/{model.name}",
        "properties": model.properties,
    }


def _for_agent(
    model: Model, reference: ModelRef, parameters: Mapping[str, str], secret: Collection[str]
) -> Model:
    if reference.withheld:
        return Model(model.name, withheld=reference.withheld)
    given, secret_names = dict(reference.headers), list(reference.secret_headers)
    for header, parameter in reference.query_headers.items():
        given[header] = parameters.get(parameter, "").strip()
        if not given[header]:
            reason = f'the Agent takes header {header} from a Query\'s parameter "{parameter}"'
            return Model(model.name, withheld=f"{reason}, which is not given")
        if parameter in secret:
            secret_names.append(header)
    return overridden(model, given, secret_names)
