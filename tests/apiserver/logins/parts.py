"""Two brokers behind an ingress, and a namespace whose server takes each user's own login."""

import json
from dataclasses import dataclass

import httpx2

from pillion_core import user_api
from tests.apiserver.broker.parts import TRUST, Broker, Team
from tests.oidc.provider import CA, CLIENT_SECRET
from tests.support.kube import manifests
from tests.support.kube.helm import RELEASE, SYSTEM
from tests.support.processes import Process, free_port, pillion, require_tool
from tests.support.waiting import wait_until

KEY_SECRET = f"{RELEASE}-broker-key"
_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  upstream brokers {{ {upstreams} }}
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
    location / {{ proxy_pass http://brokers; }}
  }}
}}
"""


class Ingress(Process):
    """nginx, which ends TLS and sends each request to the next broker's login pages."""

    def __init__(self, folder):
        port, self.login_ports = free_port(), (free_port(), free_port())
        self.url = f"https://127.0.0.1:{port}/pillion"
        upstreams = "".join(f"server 127.0.0.1:{each} max_fails=0;" for each in self.login_ports)
        (folder / "tls.pem").write_text("".join(CA.issue("CN=ingress", ["127.0.0.1"])))
        (folder / "nginx.conf").write_text(_NGINX.format(port=port, upstreams=upstreams))
        super().__init__(require_tool("nginx"), "-p", folder, "-c", "nginx.conf", port=port)


def user_broker(kubeconfig, folder, issuers, login_url, login_port):
    # As an editor on Windows saves it.
    (folder / "client").write_text(f"\ufeff{CLIENT_SECRET}\r\n")
    trusts = [issuer | {"clientSecretFile": str(folder / "client")} for issuer in issuers]
    logins = f"--login-url={login_url}", f"--login-port={login_port}"
    flags = f"--user-issuers={json.dumps(trusts)}", f"--key-secret={SYSTEM}/{KEY_SECRET}"
    return Broker(kubeconfig, folder, *flags, *logins, "--allow-loopback")


@dataclass
class Sidecar:
    """Asks a broker as a sidecar does. Each method returns the answer or the refusal."""

    broker: Broker
    pod_token: str
    address: str

    def at(self, broker):
        return Sidecar(broker, self.pod_token, self.address)

    def send(self, path, **body):
        headers = {"Authorization": f"Bearer {self.pod_token}"}
        url = self.broker.url + path
        return httpx2.post(url, json=body, headers=headers, verify=TRUST, timeout=40).json()

    def verify(self, jwt):
        return self.send(user_api.VERIFY_PATH, jwt=jwt)

    def token(self, jwt, rejected="", server="notes"):
        digests = {"address": self.address, "rejected": rejected}
        digests = {name: user_api.digest(text) for name, text in digests.items() if text}
        return self.send(user_api.TOKEN_PATH, jwt=jwt, server=server, **digests)

    def wait_for(self, field, jwt, **options):
        """The first answer that has the field."""

        def asked():
            answer = self.token(jwt, **options)
            return field in answer and answer

        return wait_until(asked, f"an answer with {field}", interval=0.1)

    def is_outdated(self, answer):
        stamps = self.send(user_api.CHECK_PATH, stamps=[answer["stamp"]]).get("stamps", [])
        return stamps == [answer["stamp"]]


class Site(Team):
    """A namespace with the MCPServer `notes`, a pod that selects it, and users with a browser."""

    def __init__(self, kubectl, api, brokers, issuer, browser, address, **oauth):
        super().__init__(kubectl, api, brokers[0])
        self._issuer, self._browser = issuer, browser
        ca = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}}
        self.create(f"{self.core}/configmaps", ca | {"data": {"ca.crt": CA.certificate}})
        self.serve(address, **oauth)
        self.sidecar = Sidecar(brokers[0], self.pod().token, address)
        self.sidecars = [self.sidecar.at(broker) for broker in brokers]
        self.wait_until_served()

    def serve(self, address, secret=None, **oauth):
        if secret:
            self.kubectl.apply(manifests.secret("client", {"secret": f"{secret}\n"}))
            oauth["clientSecretRef"] = {"name": "client", "key": "secret"}
        tls = {"ca": {"configMapKeyRef": {"name": "ca", "key": "ca.crt"}}}
        own = {"oauth": {"mode": "perUser", **oauth}, "tls": tls}
        self.kubectl.apply(manifests.mcp_server("notes", url=address, pillion=own))

    def wait_until_served(self):
        for sidecar in self.sidecars:
            sidecar.wait_for("loginUrl", self._issuer.jwt("nobody"))

    def link(self, user):
        return self.sidecar.wait_for("loginUrl", self._issuer.jwt(user))["loginUrl"]

    def log_in(self, user):
        """Returns the answer with the user's token."""
        self._browser.log_in(self.link(user), user)
        return self.answer(user)

    def answer(self, user, **options):
        return self.sidecar.token(self._issuer.jwt(user), **options)

    def logins(self):
        """The records, by their users' subjects."""
        path = f"/apis/pillion.dev/v1alpha1/namespaces/{self.name}/userlogins"
        return {
            item["spec"]["user"]["subject"]: item for item in self.api.get(path).json()["items"]
        }

    def wait_for_status(self, user, phase):
        wait_until(lambda: self.logins()[user]["status"]["phase"] == phase, phase, interval=0.1)
        return self.logins()[user]["status"]

    def auth(self, command, *flags, **options):
        return pillion("auth", command, "notes", "-n", self.name, *flags, **options)
