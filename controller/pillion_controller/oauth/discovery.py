"""From a 401 to the provider's endpoints: RFC 9728, then RFC 8414 or OpenID discovery.

The SDK has this chain too, but it follows one `resource_metadata` and one issuer, keeps too little
for a status, and guesses endpoints where there is no metadata.
"""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec
from pydantic import BaseModel, Field, ValidationError

from pillion_controller.oauth.errors import DiscoveryFailed, ProviderError
from pillion_controller.oauth.subject import Subject
from pillion_controller.oauth.transport import fetch_document
from pillion_controller.tokens.record import Endpoints
from pillion_core.client.http import challenge
from pillion_core.client.http.challenge import Challenge
from pillion_core.client.probe import probe
from pillion_core.server_errors import ServerError, Unauthorized
from pillion_kube.login import urls

MAX_ISSUERS = 4
DEADLINE_SECONDS = 20

Text = Annotated[str, Field(max_length=urls.MAX_LENGTH)]
Texts = Annotated[tuple[Text, ...], Field(max_length=2000)]


class ResourceMetadata(BaseModel):
    """What a server says of itself (RFC 9728)."""

    resource: Text
    resource_name: str | None = None
    authorization_servers: Annotated[Texts, Field(min_length=1)]
    scopes_supported: Texts = ()
    dpop_bound_access_tokens_required: bool = False


class IssuerMetadata(BaseModel):
    """What an authorization server says of itself (RFC 8414)."""

    issuer: Text
    token_endpoint: Text
    authorization_endpoint: Text | None = None
    registration_endpoint: Text | None = None
    revocation_endpoint: Text | None = None
    jwks_uri: Text | None = None
    scopes_supported: Texts = ()
    grant_types_supported: Texts = ()
    code_challenge_methods_supported: Texts = ()
    token_endpoint_auth_methods_supported: Texts = ()
    token_endpoint_auth_signing_alg_values_supported: Texts = ()
    client_id_metadata_document_supported: bool = False
    authorization_response_iss_parameter_supported: bool = False


_Document = TypeVar("_Document", ResourceMetadata, IssuerMetadata)
_Found = TypeVar("_Found")


@dataclass(frozen=True)
class Discovered:
    """A server's metadata, with that of the provider which it names."""

    resource: ResourceMetadata
    # None for a server from 2025-03-26, which has no resource metadata.
    resource_metadata_url: str | None
    provider: IssuerMetadata
    # What the server suggests asking for.
    scopes: tuple[str, ...]
    at: float
    demands_dpop: bool = False

    @property
    def endpoints(self) -> Endpoints:
        return Endpoints(
            self.provider.issuer,
            self.provider.token_endpoint,
            self.provider.revocation_endpoint,
            self.provider.token_endpoint_auth_methods_supported,
        )


async def ask_for_challenge(subject: Subject) -> Challenge:
    """What the server tells a client that has no token."""
    others = {
        name: value
        for name, value in subject.target.headers.items()
        if name.lower() != "authorization"
    }
    target = msgspec.structs.replace(subject.target, bearer=None, dpop_key=None, headers=others)
    try:
        await probe(target, subject.context.guard)
    except Unauthorized as error:
        return challenge.parse(error.challenges)
    except ServerError:
        pass
    return Challenge()


async def discover(subject: Subject, hint: Challenge) -> Discovered:
    return await _in_time(_Search(subject, subject.options.issuer).run(hint))


async def issuer_metadata(subject: Subject, issuer: str) -> IssuerMetadata:
    """What this very issuer publishes at its own well-known places, whatever the server names."""
    return await _in_time(_Search(subject, None).issuer(issuer))


async def _in_time(search: Awaitable[_Found]) -> _Found:
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return await search
    except TimeoutError:
        raise DiscoveryFailed(f"the metadata did not arrive in {DEADLINE_SECONDS} s") from None


class _Search:
    """Tries each place in turn, and keeps what was wrong with those that had something."""

    def __init__(self, subject: Subject, pinned: str | None) -> None:
        self._subject, self._pinned = subject, pinned
        self._problems: list[str] = []

    async def run(self, hint: Challenge) -> Discovered:
        address = self._subject.address
        places = [*map(self._own_scheme, hint.metadata_urls), *urls.resource_metadata(address)]
        for place in dict.fromkeys(places):
            resource = await self._resource(place)
            if resource and (provider := await self._provider(resource.authorization_servers)):
                scopes = hint.scopes or challenge.scopes(resource.scopes_supported)
                demands_dpop = hint.demands_dpop or resource.dpop_bound_access_tokens_required
                return Discovered(resource, place, provider, scopes, time.time(), demands_dpop)
        # Fall back to the server's own origin only if it has no metadata, never if that is wrong.
        if not self._problems and (provider := await self._provider([urls.origin(address)], True)):
            resource = ResourceMetadata(
                resource=urls.canonical(address), authorization_servers=(provider.issuer,)
            )
            return Discovered(resource, None, provider, hint.scopes, time.time(), hint.demands_dpop)
        raise self._failure()

    async def issuer(self, issuer: str) -> IssuerMetadata:
        if provider := await self._provider([issuer]):
            return provider
        raise self._failure()

    def _failure(self) -> DiscoveryFailed:
        problems = list(dict.fromkeys(self._problems))[:3]
        return DiscoveryFailed("; ".join(problems) or "the server publishes no OAuth metadata")

    def _own_scheme(self, url: str) -> str:
        """Upgrades a URL on the server's own host to HTTPS, for a server behind a TLS proxy."""
        secure = url.replace("http://", "https://", 1)
        return secure if secure.startswith(urls.origin(self._subject.address) + "/") else url

    async def _resource(self, place: str) -> ResourceMetadata | None:
        found = await self._fetch(place, ResourceMetadata, "resource")
        if found and not urls.covers(found.resource, self._subject.address):
            self._problems.append(
                f"the metadata is for the resource {self._subject.show(found.resource)}, "
                "which does not cover the server's address"
            )
            return None
        return found

    async def _provider(self, listed: Sequence[str], quiet: bool = False) -> IssuerMetadata | None:
        pinned = self._pinned
        for issuer in dict.fromkeys(filter(None, [pinned, *listed[:MAX_ISSUERS]])):
            known = len(self._problems)
            if problem := self._subject.url_problem(issuer):
                self._problems.append(f"the issuer {problem}")
                continue
            for place in urls.issuer_metadata(issuer):
                found = await self._fetch(place, IssuerMetadata, "token_endpoint")
                if found and (usable := self._check(found, pinned or issuer)):
                    return usable
            if len(self._problems) == known and not quiet:
                self._problems.append(f"the issuer {self._subject.show(issuer)} has no metadata")
        return None

    def _check(self, found: IssuerMetadata, expected: str) -> IssuerMetadata | None:
        subject = self._subject
        if not urls.same_issuer(found.issuer, expected):
            self._problems.append(
                f"the metadata names the issuer {subject.show(found.issuer)}, not "
                f"{subject.show(expected)}; spec.pillion.oauth.issuer says which to accept"
            )
            return None
        for endpoint in filter(None, [found.token_endpoint, found.authorization_endpoint]):
            if problem := subject.url_problem(endpoint):
                self._problems.append(f"the endpoint {problem}")
                return None
        optional = ("registration_endpoint", "revocation_endpoint")
        unusable = [name for name in optional if subject.url_problem(getattr(found, name) or "")]
        return found.model_copy(update=dict.fromkeys(unusable))

    async def _fetch(self, place: str, kind: type[_Document], mark: str) -> _Document | None:
        """The document at that place. A reply without the field `mark` is a catch-all page."""
        try:
            body: dict[str, Any] = await fetch_document(self._subject, place)
            if mark in body:
                return kind.model_validate({k: v for k, v in body.items() if v not in (None, "")})
        except ProviderError as error:
            self._problems.append(str(error))
        except ValidationError as error:
            field = error.errors()[0]["loc"][0]
            self._problems.append(f"{self._subject.show(place)} has no valid {field}")
        return None
