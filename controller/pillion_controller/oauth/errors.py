"""The errors of OAuth. No message holds a credential, a provider's prose or a secret address."""

from pillion_core.errors import PillionError


class OAuthProblem(PillionError):
    """An OAuth step failed, for a reason that may be shown in a status."""


class DiscoveryFailed(OAuthProblem):
    """No usable metadata was found."""


class SecretProblem(OAuthProblem):
    """A Secret is missing, unreadable, or not the controller's to write."""


class ProviderError(OAuthProblem):
    """A request to the provider gave no result."""

    retry_after: float | None = None


class Refused(ProviderError):
    """The provider said no. `description` is its own prose, for the user's browser alone."""

    def __init__(self, message: str, code: str | None = None, description: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.description = description


class Unavailable(ProviderError):
    """The provider gave no usable answer. It may or may not have acted on the request."""


class ApiError(OAuthProblem):
    """The login API's answer to a request that it cannot serve."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
