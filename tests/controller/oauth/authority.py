"""An authorization server on Authlib, which makes every protocol decision. This is its storage.

It is as strict as a provider can be. A refresh token works once, using it again revokes the whole
login, and a refresh ends the old access token at once.
"""

import secrets
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

from authlib.oauth2 import rfc6749, rfc6750, rfc7009, rfc7523, rfc7591, rfc7636, rfc9207
from joserfc import jwk

METHODS = ["client_secret_basic", "client_secret_post", "none", "private_key_jwt"]
USER = "user"


@dataclass
class Client(rfc6749.ClientMixin):
    client_id: str
    secret: str | None = None
    method: str = "none"
    redirect_uris: list = field(default_factory=list)
    public_key: jwk.Key | None = None
    metadata: dict = field(default_factory=dict)

    def get_client_id(self):
        return self.client_id

    def get_jwks(self):
        return self.public_key

    def get_default_redirect_uri(self):
        return None

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri in self.redirect_uris

    def check_client_secret(self, client_secret):
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return method == self.method

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return True


@dataclass
class Code(rfc6749.AuthorizationCodeMixin):
    code: str
    request: dict

    def __getattr__(self, name):
        return self.request.get(name)

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope


@dataclass
class Token(rfc6749.TokenMixin):
    client: Client
    access: str
    refresh: str | None
    scope: str
    resource: str | None
    expires_at: float
    login: str
    revoked: bool = False

    def check_client(self, client):
        return client is self.client

    def get_scope(self):
        return self.scope

    def is_refresh_token_active(self):
        return not self.revoked


class CodeGrant(rfc6749.AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = METHODS

    def save_authorization_code(self, code, request):
        self.server.codes[code] = Code(code, dict(request.payload.data))

    def query_authorization_code(self, code, client):
        found = self.server.codes.get(code)
        return found if found and found.client_id == client.client_id else None

    def delete_authorization_code(self, authorization_code):
        del self.server.codes[authorization_code.code]

    def authenticate_user(self, authorization_code):
        return USER


class Pkce(rfc7636.CodeChallenge):
    def is_code_challenge_required(self, *_):
        return True


class RefreshGrant(rfc6749.RefreshTokenGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = METHODS
    INCLUDE_NEW_REFRESH_TOKEN = property(lambda self: self.server.rotates)

    def authenticate_refresh_token(self, refresh_token):
        token = next((t for t in self.server.tokens if t.refresh == refresh_token), None)
        if token and token.revoked:
            self.server.revoke(token.login)
        return token if token and not token.revoked else None

    def authenticate_user(self, refresh_token):
        return USER

    def revoke_old_credential(self, refresh_token):
        refresh_token.revoked = self.server.rotates
        refresh_token.expires_at = 0


class MachineGrant(rfc6749.ClientCredentialsGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = METHODS


class Registration(rfc7591.ClientRegistrationEndpoint):
    def authenticate_token(self, request):
        return True

    def get_server_metadata(self):
        return {"token_endpoint_auth_methods_supported": METHODS}

    def save_client(self, client_info, client_metadata, request):
        return self.server.add_client(
            client_info["client_id"],
            secret=client_info.get("client_secret"),
            method=client_metadata.get("token_endpoint_auth_method", "client_secret_basic"),
            redirect_uris=client_metadata["redirect_uris"],
            metadata=request.payload.data,
        )


class Revocation(rfc7009.RevocationEndpoint):
    CLIENT_AUTH_METHODS = METHODS

    def query_token(self, token_string, token_type_hint):
        return next((t for t in self.server.tokens if token_string in (t.access, t.refresh)), None)

    def revoke_token(self, token, request):
        self.server.revoke(token.login)


class Assertion(rfc7523.JWTBearerClientAssertion):
    CLIENT_AUTH_METHOD = "private_key_jwt"
    ALGORITHMS = tuple(f"{kind}{bits}" for kind in ("ES", "RS", "PS") for bits in (256, 384, 512))

    def __init__(self, authority):
        super().__init__()
        self.authority = authority

    def get_audiences(self):
        return [self.authority.issuer, f"{self.authority.issuer}/token"]

    def validate_jti(self, claims, jti):
        self.authority.assertions.append(claims)
        return [seen["jti"] for seen in self.authority.assertions].count(jti) == 1


class Request(rfc6749.OAuth2Request):
    args = form = None

    def __init__(self, method, headers, data):
        # Authlib only looks at the scheme.
        super().__init__(method, "https://provider.test/", headers=headers)
        self.args = self.form = data
        self.payload = rfc6749.requests.BasicOAuth2Payload(data)


class Authority(rfc6749.AuthorizationServer):
    def __init__(self, issuer):
        super().__init__()
        self.issuer = issuer
        self.lifetime = 3600
        self.rotates = True
        self.clients, self.codes, self.tokens, self.assertions = {}, {}, [], []
        self.register_grant(CodeGrant, [Pkce()])
        self.register_grant(RefreshGrant)
        self.register_grant(MachineGrant)
        self.register_endpoint(Registration)
        self.register_endpoint(Revocation)
        self.register_client_auth_method("private_key_jwt", Assertion(self))
        iss = rfc9207.IssuerParameter()
        iss.get_issuer = lambda: self.issuer
        self.register_extension(iss)
        self.register_token_generator(
            "default",
            rfc6750.BearerTokenGenerator(
                lambda **_: f"access-{secrets.token_hex()}",
                lambda **_: f"refresh-{secrets.token_hex()}",
                lambda *_: self.lifetime,
            ),
        )

    def add_client(self, client_id, **fields):
        self.clients[client_id] = Client(client_id, **fields)
        return self.clients[client_id]

    def issue(self, client_id):
        """Tokens that a user got elsewhere, to put in a Secret by hand."""
        client = self.clients.get(client_id) or self.add_client(client_id)
        request = SimpleNamespace(client=client, form={}, refresh_token=None)
        self.save_token(self.generate_token("authorization_code", client), request)
        return self.tokens[-1]

    def revoke(self, login):
        for token in self.tokens:
            token.revoked |= token.login == login

    def active(self, access):
        live = (t for t in self.tokens if not t.revoked and time.time() < t.expires_at)
        return next((token for token in live if token.access == access), None)

    def query_client(self, client_id):
        return self.clients.get(client_id)

    def save_token(self, token, request):
        self.tokens.append(
            Token(
                request.client,
                token["access_token"],
                token.get("refresh_token"),
                token.get("scope", ""),
                request.form.get("resource"),
                time.time() + token["expires_in"],
                request.refresh_token.login if request.refresh_token else secrets.token_hex(),
            )
        )

    def create_oauth2_request(self, request):
        return request

    def create_json_request(self, request):
        wrapped = rfc6749.JsonRequest("POST", "https://provider.test/")
        wrapped.payload = request.payload
        return wrapped

    def handle_response(self, status, body, headers):
        return status, body, dict(headers)

    def send_signal(self, name, *args, **kwargs):
        pass
