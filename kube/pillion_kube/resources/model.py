"""The Model kind."""

from typing import Annotated, Literal, cast, get_args

from pydantic import Field

from pillion_core import headers
from pillion_core.config import Provider
from pillion_kube.resources.base import Lenient, Model, Resource, Rule, matching
from pillion_kube.resources.conditions import Conditions
from pillion_kube.resources.mcpserver import Tls
from pillion_kube.resources.parts.duration import Duration
from pillion_kube.resources.parts.values import Address, Header, KeySource

MODEL_AVAILABLE = "ModelAvailable"
_PROVIDERS = get_args(Provider)

_Temperature = Annotated[
    str, matching(r"^(0(\.[0-9]+)?|1(\.0+)?)$", "must be a number from 0 to 1", 20)
]


class Setting(Model):
    """A value, or where to find it."""

    one_of = ("value", "value_from")

    value: Annotated[str, Field(max_length=headers.MAX_VALUE_LENGTH)] | None = None
    """The value itself."""
    value_from: KeySource | None = None
    """Where to find the value."""


class Keyed(Model):
    """What every provider's settings have."""

    api_key: Setting | None = None
    """The provider's key. Only the sidecar gets it."""
    properties: Annotated[dict[str, Setting], Field(max_length=64)] = Field(default_factory=dict)
    """Fields of each request, such as temperature. Anthropic and Bedrock take only temperature
    and max_tokens."""


class OpenAI(Keyed):
    """OpenAI, or a server that is compatible with it."""

    base_url: Address
    """The API's URL, including /v1."""
    headers: Annotated[tuple[Header, ...], Field(max_length=64)] = ()
    """Sent with each request. One of them can replace the key's header."""


class Anthropic(OpenAI):
    """Anthropic's Messages API."""

    base_url: Address
    """The API's URL, without /v1."""
    version: Setting | None = None
    """The header anthropic-version. Default: the caller's, or else 2023-06-01."""


class ManagedIdentity(Model):
    """An identity that Azure gives a node."""

    client_id: Setting | None = None
    """The identity's client."""


class WorkloadIdentity(ManagedIdentity):
    """An identity that Azure gives a ServiceAccount."""

    tenant_id: Setting | None = None
    """The identity's tenant."""


class AzureAuth(Model):
    """How to authenticate to Azure."""

    one_of = ("api_key", "managed_identity", "workload_identity")

    api_key: Setting | None = None
    """The resource's key."""
    managed_identity: ManagedIdentity | None = None
    """Pillion cannot use this, and says so in the status."""
    workload_identity: WorkloadIdentity | None = None
    """Pillion cannot use this, and says so in the status."""


class Azure(OpenAI):
    """Azure OpenAI. spec.model is the deployment's name."""

    base_url: Address
    """The resource's URL, without /openai."""
    api_version: Setting | None = None
    """The parameter api-version. Without it, requests go to /openai/v1."""
    auth: AzureAuth | None = None
    """Used in place of apiKey."""


class Bedrock(Keyed):
    """Amazon Bedrock, with an API key."""

    region: Setting | None = None
    """The AWS region. Needed unless baseUrl is set."""
    base_url: Address | None = None
    """The runtime's URL. Default: that of the region."""
    model_arn: Setting | None = None
    """Called in place of spec.model."""
    max_tokens: Annotated[int, Field(ge=1, le=100000)] | None = None
    """The property max_tokens."""
    temperature: _Temperature | None = None
    """The property temperature."""
    access_key_id: Setting | None = None
    """Pillion does not sign requests, so it needs apiKey."""
    secret_access_key: Setting | None = None
    """Not used; see accessKeyId."""
    session_token: Setting | None = None
    """Not used; see accessKeyId."""


class Providers(Model):
    """The settings of each provider. Only those of spec.provider are read."""

    openai: OpenAI | None = None
    """For provider openai."""
    anthropic: Anthropic | None = None
    """For provider anthropic."""
    azure: Azure | None = None
    """For provider azure."""
    bedrock: Bedrock | None = None
    """For provider bedrock."""


class ModelExtensions(Model):
    """`spec.pillion`: the settings that Ark does not have."""

    tls: Tls = Tls()
    """For a provider behind a private CA."""


class ModelSpec(Model):
    """What a user writes for a Model."""

    cross_checks = (
        Rule(
            "provider",
            f"set it to one of: {', '.join(_PROVIDERS)}",
            "has(self.provider) || self.type != 'completions'",
            lambda spec: spec.chosen in _PROVIDERS,
        ),
        Rule(
            "config",
            "it must hold the settings of spec.provider, under that name",
            " && ".join(
                f"((has(self.provider) ? self.provider : self.type) != '{name}' "
                f"|| has(self.config.{name}))"
                for name in _PROVIDERS
            ),
            lambda spec: getattr(spec.config, spec.chosen) is not None,
        ),
    )

    provider: Provider | None = None
    """Whose API the model has."""
    type: Literal["completions", "openai", "anthropic", "azure", "bedrock"] = "completions"
    """completions. Older manifests name the provider here."""
    model: Setting
    """The provider's name for the model. Every request is sent for this one."""
    config: Providers
    """Where the provider is, and its key."""
    poll_interval: Duration = "1m"
    """How often the controller checks the provider, which costs no tokens. 0 checks it only
    after a change."""
    pillion: ModelExtensions = ModelExtensions()
    """Pillion's own settings, all optional."""

    @property
    def chosen(self) -> Provider:
        return self.provider or cast(Provider, self.type)


class ModelStatus(Lenient):
    """What the controller reports of a Model."""

    resolved_address: str | None = None
    """The provider's URL, unless it came from a Secret."""
    conditions: Conditions = ()
    """ModelAvailable, and Rendered when the namespace's config has a problem."""


class ModelResource(Resource):
    """A language model, which pods call through Pillion's sidecar without holding its key."""

    spec: ModelSpec
    """The provider, the model and the key."""
    status: ModelStatus = ModelStatus()
    """Whether the provider answers the controller."""
