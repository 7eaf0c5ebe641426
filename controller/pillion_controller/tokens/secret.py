"""A token Secret as a value: what it holds, what that may be used for, and its next version."""

import base64
import math
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from pillion_controller.tokens import record
from pillion_controller.tokens.record import Client, Grant, Record, fingerprint
from pillion_core import headers
from pillion_kube.login import urls
from pillion_kube.resources import lookup
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.kinds import Json
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.authorization import TokenSecretRef

LABEL = "pillion.dev/token-secret"
ARK_LABEL = "ark.mckinsey.com/mcp-token-secret"
# For a token whose provider gives no expiry.
ASSUMED_LIFETIME = 3600.0
SHORTEST_INTERVAL = 1.0


def reference(server: MCPServer) -> TokenSecretRef | None:
    """Where the server's tokens are kept."""
    authorization = server.spec.authorization
    if authorization is None:
        return None
    if authorization.client_credentials and not authorization.token_secret_ref:
        return TokenSecretRef(name=f"{server.metadata.name[:247].rstrip('.')}-oauth")
    return authorization.token_secret_ref


def login_command(server: MCPServer) -> str:
    return f"pillion auth login {server.metadata.name} -n {server.metadata.namespace}"


def without_scheme(token: str) -> str:
    """People paste a token with its scheme."""
    scheme, _, rest = token.partition(" ")
    return rest.strip() if scheme.lower() == "bearer" else token


class TokenSecret:
    """One version of a token Secret, read under an MCPServer's key names."""

    def __init__(self, keys: TokenSecretRef, namespace: str, body: Json | None) -> None:
        self.keys = keys
        self.name = keys.name
        self.body: Json = body or {
            "metadata": {"name": keys.name, "namespace": namespace, "labels": {LABEL: "true"}}
        }
        self.exists = "resourceVersion" in self.body["metadata"]
        self.record_key = keys.access_token_key[:240] + record.KEY_SUFFIX
        self.access = without_scheme(self._text(keys.access_token_key))
        self.refresh = self._text(keys.refresh_token_key)
        self.client_id = self._text(keys.client_id_key)
        self.client_secret = self._text(keys.client_secret_key)
        self.expiry = self._text(keys.expires_at_key)
        self.expires_at = _seconds(self.expiry)
        found = record.loads(self._text(self.record_key).encode())
        self.is_readable = found is not None
        self.record = found or Record(record.VERSION)

    def _text(self, key: str) -> str:
        return lookup.text(self.body, key) or ""

    @property
    def is_writable(self) -> bool:
        labels = self.body["metadata"].get("labels") or {}
        is_ours = labels.get(LABEL, "").lower() == "true"
        is_arks = labels.get(ARK_LABEL, "false").lower() != "false"
        return (is_ours or is_arks) and not self.body.get("immutable")

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return tuple(fingerprint(token) for token in (self.access, self.refresh) if token)

    @property
    def grant(self) -> Grant | None:
        """None for tokens that the controller has not seen before."""
        grant = self.record.grant
        return grant if grant and set(grant.tokens) & set(self.fingerprints) else None

    @property
    def client(self) -> Client | None:
        client = self.record.client
        return client if client and client.id == self.client_id else None

    @property
    def knows_provider(self) -> bool:
        """False until tokens or a client that were put in by hand are tied to one."""
        return bool(self.grant and self.grant.endpoints and (self.client or not self.client_id))

    @property
    def is_spent(self) -> bool:
        """Whether the refresh token has been sent, or is about to be."""
        return bool(self.refresh) and fingerprint(self.refresh) in self.record.spent

    @property
    def ended(self) -> str | None:
        """Why the login is over, if it is."""
        grant = self.grant
        return grant.ended if grant and self.is_spent and not grant.ended_in_doubt else None

    @property
    def expires_in(self) -> float:
        """The seconds left to the access token. Infinite without a token or a known expiry."""
        has_expiry = self.access and self.expires_at is not None
        return (self.expires_at or 0) - time.time() if has_expiry else math.inf

    @property
    def clash(self) -> str | None:
        """A message if another login in this Secret holds the same refresh token."""
        for key in self.body.get("data") or {}:
            if self.refresh and key.endswith(record.KEY_SUFFIX) and key != self.record_key:
                other = record.loads(self._text(key).encode())
                if other and other.grant and fingerprint(self.refresh) in other.grant.tokens:
                    return (
                        f'key "{self.keys.refresh_token_key}" of Secret "{self.name}" belongs to '
                        f'the login in key "{key}"; use another Secret, or rename all five keys'
                    )
        return None

    def obstacle(self, address: str) -> str | None:
        """Why the tokens must not be used for this address."""
        if not self.is_readable:
            return f'key "{self.record_key}" of Secret "{self.name}" is damaged, or is too new'
        if problem := headers.problem("Authorization", f"Bearer {self.access}"):
            return f'key "{self.keys.access_token_key}" of Secret "{self.name}": {problem}'
        if clash := self.clash:
            return clash
        grant = self.grant
        if grant is None or grant.address == fingerprint(address):
            return None
        # With client credentials `resource` comes from the spec, so it cannot vouch for an address.
        if grant.resource and not grant.minted_by and urls.covers(grant.resource, address):
            return None
        return f'the tokens in Secret "{self.name}" are bound to another address'

    def bearer(self, address: str) -> str | None:
        return self.access if self.access and not self.obstacle(address) else None

    def due_at(self) -> float:
        """When to get a new access token: halfway through this one's life."""
        if not (self.access and self.grant):
            return 0.0
        start = self.grant.issued_at
        end = start + ASSUMED_LIFETIME if self.expires_at is None else self.expires_at
        return end if end < start - 1 else start + max((end - start) / 2, SHORTEST_INTERVAL)

    def edit(self, values: Mapping[str, str | None] = {}, **changes: object) -> "TokenSecret":
        """With these keys set, or removed for None, and these fields of the record changed."""
        changed = replace(self.record, **changes)
        stored = record.dumps(changed).decode() if changed != Record(record.VERSION) else None
        data = dict(self.body.get("data") or {})
        for key, value in {**values, self.record_key: stored}.items():
            data.pop(key, None)
            if value:
                data[key] = base64.b64encode(value.encode()).decode()
        return TokenSecret(self.keys, "", {**self.body, "data": data})

    def with_tokens(
        self, access: str, refresh: str | None, expires_at: float | None, grant: Grant
    ) -> "TokenSecret":
        edited = self.edit(
            {
                self.keys.access_token_key: access,
                self.keys.refresh_token_key: refresh,
                self.keys.expires_at_key: timestamp(expires_at) if expires_at else None,
            }
        )
        held = edited.fingerprints
        return edited.edit(
            grant=replace(grant, tokens=held, claimed_at=None, ended=None),
            spent=tuple(token for token in self.record.spent if token not in held),
        )


def _seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text.upper()).replace(microsecond=0)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        return None
