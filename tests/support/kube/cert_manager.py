"""Stands in for cert-manager's controllers: issues the chart's certificates and fills caBundle.

Its CRDs here accept any spec. To have the API server validate what the chart renders, set
CERT_MANAGER_CRDS to a file or folder with the real ones.
"""

import base64
import json
import os

from tests.support.kube.certificates import Authority
from tests.support.kube.helm import RELEASE
from tests.support.kube.manifests import open_crd, tls_secret

WEBHOOKS = "mutatingwebhookconfiguration"


class CertManager:
    def __init__(self, kubectl):
        self._kubectl, self._authority = kubectl, Authority()
        if real := os.environ.get("CERT_MANAGER_CRDS"):
            kubectl("apply", "--server-side", "-f", real)
        else:
            kubectl.apply(
                *(open_crd("cert-manager.io", "v1", kind) for kind in ("Certificate", "Issuer"))
            )
        kubectl("wait", "--for=condition=Established", "crd", "--all")

    def issue(self):
        """Issues or renews the certificate that the webhook configuration names, and returns it."""
        configuration = self._kubectl.get(WEBHOOKS, RELEASE)
        source = configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
        namespace, name = source.split("/")
        pair = self.fill_secret(namespace, name)

        bundle = base64.b64encode(self._authority.certificate.encode()).decode()
        patch = [
            {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": bundle}
            for index in range(len(configuration["webhooks"]))
        ]
        as_injector = "--field-manager=cert-manager-cainjector"
        self._kubectl(
            "patch", WEBHOOKS, RELEASE, "--type=json", "--patch", json.dumps(patch), as_injector
        )
        return pair.certificate

    def fill_secret(self, namespace, name):
        """Issues or renews one Certificate, and returns its pair."""
        kubectl = self._kubectl.within(namespace)
        request = kubectl.get("certificate", name)["spec"]
        self._require_issuer(kubectl, request)
        pair = self._authority.issue(f"CN={name}", request["dnsNames"])
        ca = self._authority.certificate
        kubectl.apply(tls_secret(request["secretName"], pair, {"ca.crt": ca}))
        return pair

    def _require_issuer(self, kubectl, request):
        """Follows the chain of Issuers to a self-signing one, as cert-manager would have to."""
        issuer = kubectl.get("issuer", request["issuerRef"]["name"])["spec"]
        if "selfSigned" not in issuer:
            requests = (certificate["spec"] for certificate in kubectl.items("certificates"))
            [ca] = (each for each in requests if each["secretName"] == issuer["ca"]["secretName"])
            assert ca["isCA"]
            self._require_issuer(kubectl, ca)
