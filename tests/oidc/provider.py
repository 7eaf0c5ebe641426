"""The npm package oidc-provider as a process: users' issuer, a server's provider, or both."""

import json
import secrets
import socket
import ssl
import time
from pathlib import Path

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.kube.certificates import Authority
from tests.support.processes import ROOT, Process, free_port, missing, require_tool

TOOLS = ROOT / ".tools/oidc"
# What users' JWTs are for.
AUDIENCE = "chat"
# The broker's client, with which people sign in.
CLIENT_ID, CLIENT_SECRET = "pillion", "the-secret-of-the-brokers-client"
CA = Authority("oidc-ca")
TRUST = ssl.create_default_context(cadata=CA.certificate)
_INSPECTOR = "inspector", "the-secret-of-the-inspector"


def new_key():
    """A signing key with its ID."""
    return secrets.token_hex(8), rsa.generate_private_key(65537, 2048)


def client(name, secret, *redirect_uris):
    """A client that is registered by hand."""
    grants = ["authorization_code", "refresh_token"] if redirect_uris else []
    return {
        "client_id": name,
        "client_secret": secret,
        "redirect_uris": redirect_uris,
        "grant_types": grants,
        "response_types": ["code"] if redirect_uris else [],
    }


class Oidc(Process):
    """Serves HTTPS with a certificate from `CA`. Anyone can sign in under any name.

    With `login_url`, the broker's client is registered. Access tokens last `lifetime` seconds.
    `extension` is a module whose default export gets the provider, the settings and the library.
    """

    def __init__(self, host="127.0.0.1", login_url=None, clients=(), keys=None, port=None, **more):
        if not (TOOLS / "installed").exists():
            missing("tests/oidc/install.sh")
        self.host, port = host, port or free_port()
        self.issuer = f"https://{host}:{port}"
        # The first one signs.
        self.keys = keys or [new_key()]
        self.http = httpx2.Client(verify=TRUST, trust_env=False, base_url=self.issuer)
        brokers = [client(CLIENT_ID, CLIENT_SECRET, f"{login_url}/signed-in")] if login_url else []
        to_jwk = jwt.algorithms.RSAAlgorithm.to_jwk
        settings = {
            "tools": f"{TOOLS}/",
            "issuer": self.issuer,
            "host": host,
            "port": port,
            "tls": dict(zip(("cert", "key"), CA.issue("CN=oidc", [host]), strict=True)),
            "keys": [to_jwk(key, True) | {"kid": kid} for kid, key in self.keys],
            "clients": [client(*_INSPECTOR), *brokers, *clients],
            "lifetime": 3600,
            "registration": True,
            "revocation": True,
        } | more
        for key in settings["keys"]:
            del key["key_ops"]
        environment = {"SETTINGS": json.dumps(settings, default=str)}
        script = Path(__file__).with_name("provider.mjs")
        super().__init__(require_tool("node"), script, port=port, env=environment)

    def _is_up(self):
        assert self.popen.poll() is None, self.output
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def __exit__(self, *_):
        self.http.close()
        super().__exit__()

    @property
    def trust(self):
        """Its entry in the chart's `broker.userIssuers`, but for the client's secret."""
        entry = {"issuer": self.issuer, "audiences": [AUDIENCE], "ca": CA.certificate}
        return entry | {"clientID": CLIENT_ID}

    def jwt(self, user, seconds=3600, **claims):
        """A JWT for the user, signed with the provider's key. None leaves a claim out."""
        now, (kid, key) = int(time.time()), self.keys[0]
        usual = {"iss": self.issuer, "sub": user, "aud": AUDIENCE, "iat": now, "exp": now + seconds}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(given, key, "RS256", {"kid": kid})

    def inspect(self, token):
        """What the provider says of an access or refresh token (RFC 7662)."""
        return self.http.post("/token/introspection", data={"token": token}, auth=_INSPECTOR).json()

    def events(self, name):
        """`granted` (with the token response), `refused`, `revoked`, `registered` or `keys`."""
        lines = self.output.split("\n")[:-1]
        found = (json.loads(line) for line in lines if line.startswith('{"event"'))
        return [event for event in found if event["event"] == name]

    def issued(self, *kinds):
        """Every token that it has issued, for a search in what must hold none."""
        kinds = kinds or ("access_token", "refresh_token")
        return [event[kind] for event in self.events("granted") for kind in kinds if kind in event]
