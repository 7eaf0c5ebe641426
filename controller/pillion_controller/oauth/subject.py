"""One MCPServer, resolved, with all that its OAuth steps have in common."""

from dataclasses import dataclass

from pillion_controller.oauth import habits
from pillion_controller.oauth.errors import SecretProblem
from pillion_controller.oauth.store import Store, read_key
from pillion_controller.probing.hooks import Context
from pillion_controller.tokens.record import Endpoints
from pillion_controller.tokens.secret import reference
from pillion_core import config
from pillion_core.server_list import is_http_url
from pillion_core.text import visible
from pillion_kube.login import urls
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.authorization import ClientCredentials
from pillion_kube.resources.parts.oauth import OAuth
from pillion_kube.resources.parts.values import KeyRef

NO_SECRET_REF = (
    "set spec.authorization.tokenSecretRef.name to the Secret that is to hold the tokens"
)


@dataclass(frozen=True)
class Subject:
    """An MCPServer, its resolved entry, and the controller's context."""

    context: Context
    server: MCPServer
    target: config.ServerConfig

    @property
    def address(self) -> str:
        return self.target.url

    @property
    def options(self) -> OAuth:
        return self.server.spec.pillion.oauth

    @property
    def machine(self) -> ClientCredentials | None:
        authorization = self.server.spec.authorization
        return authorization.client_credentials if authorization else None

    @property
    def has_store(self) -> bool:
        return reference(self.server) is not None

    @property
    def store(self) -> Store:
        if (keys := reference(self.server)) is None:
            raise SecretProblem(NO_SECRET_REF)
        return Store(self.context.kube, self.server.metadata.namespace, keys)

    async def read_key(self, ref: KeyRef) -> str:
        return await read_key(self.context.kube, self.server.metadata.namespace, ref)

    def habits(self, endpoints: Endpoints) -> habits.Habits:
        return habits.of(self.options, endpoints.issuer, endpoints.token)

    def show(self, url: str) -> str:
        """A URL for a message. It is redacted if it could reveal an address from a Secret."""
        return "(redacted)" if self.target.secret_url else visible(url.partition("?")[0], limit=200)

    def url_problem(self, url: str) -> str | None:
        """Why the URL must not be used. Only origins that the MCPServer names may be plain HTTP."""
        named = (self.address, self.options.issuer, self.machine and self.machine.token_endpoint)
        trusted = [urls.origin(own) for own in named if own and is_http_url(own)]
        problem = urls.problem(url, trusted, self.context.allow_loopback)
        return problem and f"{self.show(url)} {problem}"
