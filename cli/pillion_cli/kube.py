"""The CLI's access to a cluster, with the user's own kubeconfig and rights.

Objects are plain dicts, and kinds are named by their plural, as in kubectl.
"""

# The library's configuration has no annotations.
# mypy: allow-untyped-calls

import contextlib
import re
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
from kubernetes.client.configuration import Configuration

from pillion_cli.kubeconfig import KubeconfigError, contexts, load
from pillion_core import conventions, headers
from pillion_core.client.http import tls
from pillion_core.errors import PillionError
from pillion_core.text import visible, without_userinfo

Object = dict[str, Any]

TIMEOUT_SECONDS = 20.0
_PAGE = 500
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_GROUPS = {
    "agents": conventions.API_VERSION,
    "customresourcedefinitions": "apiextensions.k8s.io/v1",
    "deployments": "apps/v1",
    "endpointslices": "discovery.k8s.io/v1",
    "leases": "coordination.k8s.io/v1",
    "localsubjectaccessreviews": "authorization.k8s.io/v1",
    "mcpservers": conventions.API_VERSION,
    "mutatingwebhookconfigurations": "admissionregistration.k8s.io/v1",
    "tools": conventions.API_VERSION,
}


class KubeError(PillionError):
    """`status` is the API server's HTTP status, or None if it gave none."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(visible(message, limit=1000))
        self.status = status


class Cluster:
    def __init__(self, configuration: Configuration, namespace: str) -> None:
        self.namespace = namespace
        self.url = without_userinfo(configuration.host)
        self.proxy: str | None = configuration.proxy
        self.server_name: str | None = configuration.tls_server_name
        self.tls = _tls_context(configuration)
        # The API server's clock at its last answer, since a laptop's may be off.
        self.now = datetime.now(UTC)
        self._configuration = configuration
        self.http = httpx2.Client(verify=self.tls, proxy=self.proxy, timeout=TIMEOUT_SECONDS)

    def credentials(self) -> dict[str, str]:
        """The headers that authenticate a request. An exec plugin's token is kept fresh."""
        token = self._configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        if not (token := (token or "").strip()):
            return {}
        if not token.isascii() or headers.problem("Authorization", token):
            raise KubeError("the kubeconfig's token cannot be sent in a header")
        return {"Authorization": token}

    def get(self, plural: str, name: str, namespace: str | None = None) -> Object:
        return self.request("GET", path(plural, namespace, name))

    def find(self, plural: str, name: str, namespace: str | None = None) -> Object | None:
        try:
            return self.get(plural, name, namespace)
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    def items(self, plural: str, namespace: str | None = None, labels: str = "") -> list[Object]:
        """A kind's objects in a namespace or, with None, in the whole cluster."""
        found: list[Object] = []
        query = {"limit": str(_PAGE), "labelSelector": labels, "continue": ""}
        while True:
            page = self.request("GET", path(plural, namespace), query=query)
            found += page.get("items") or []
            query["continue"] = page["metadata"].get("continue", "")
            if not query["continue"]:
                return found

    def patch(self, plural: str, name: str, namespace: str | None, changes: Object) -> Object:
        """A JSON merge patch. With `metadata.resourceVersion` it is conditional."""
        return self.request("PATCH", path(plural, namespace, name), changes)

    def request(
        self,
        method: str,
        location: str,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
    ) -> Object:
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            response = self.http.request(
                method,
                self.url + location,
                json=body,
                params=query,
                headers={**self.credentials(), "Content-Type": media},
                extensions={"sni_hostname": self.server_name} if self.server_name else None,
            )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            raise KubeError(f"cannot reach the cluster at {self.url}: {cause}") from None
        with contextlib.suppress(ValueError):
            self.now = parsedate_to_datetime(response.headers.get("Date", "")).astimezone(UTC)
        return self._read(response, location)

    def _read(self, response: httpx2.Response, location: str) -> Object:
        try:
            answer = response.json()
        except ValueError:
            answer = None
        status = response.status_code
        if isinstance(answer, dict) and response.is_success:
            if "kind" in answer or "gitVersion" in answer:
                return answer
            raise KubeError(f"{self.url} answered, but not as Kubernetes does")
        if status == 401:
            raise KubeError("the cluster refused your credentials; log in to it again", status)
        if isinstance(answer, dict) and answer.get("message"):
            raise KubeError(str(answer["message"]), status)
        if status == 404 and conventions.GROUP in location:
            raise KubeError("this cluster lacks Pillion's CRDs; install the chart", status)
        raise KubeError(f"{self.url} answered {location} with HTTP {status} and no object", status)


def condition(resource: Object, kind: str) -> Object:
    """One of an object's conditions, or an empty one."""
    conditions = resource.get("status", {}).get("conditions") or []
    return next((entry for entry in conditions if entry["type"] == kind), {})


def ready_pods(cluster: Cluster, namespace: str, service: str, port: str) -> list[tuple[str, int]]:
    """The name and port number of each ready pod behind a Service's named port."""
    found = []
    for part in cluster.items("endpointslices", namespace, f"kubernetes.io/service-name={service}"):
        for target in part.get("ports") or []:
            found += [
                (endpoint["targetRef"]["name"], target["port"])
                for endpoint in part.get("endpoints") or []
                if target.get("name") == port
                and "targetRef" in endpoint
                and endpoint["conditions"].get("ready")
            ]
    # A dual-stack Service lists each pod twice.
    return list(dict.fromkeys(found))


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def path(plural: str, namespace: str | None = None, name: str | None = None) -> str:
    for part in (namespace, name):
        if part is not None and not is_name(part):
            raise KubeError(f"{part!r} is not a Kubernetes name: use a-z, 0-9, '-' and '.'")
    root = f"/apis/{_GROUPS[plural]}" if plural in _GROUPS else "/api/v1"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{plural}" + (f"/{name}" if name else "")


def connect(
    namespace: str | None = None, context: str | None = None, kubeconfig: str | None = None
) -> Cluster:
    try:
        configuration, default = load(kubeconfig, context)
        return Cluster(configuration, (namespace or default).strip())
    except KubeconfigError as error:
        raise KubeError(str(error)) from None
    except OSError as error:
        raise KubeError(f"cannot use the kubeconfig's certificates: {error}") from None
    except (ValueError, httpx2.InvalidURL):
        # Its text quotes the URL, with any password.
        raise KubeError("the kubeconfig's proxy-url, or a proxy variable, is not valid") from None


def completions(plural: str, flags: Mapping[str, Any]) -> list[str]:
    """Names for the shell to offer. A shell has no place for an error."""
    try:
        if plural == "contexts":
            return contexts(flags.get("kubeconfig"))
        cluster = connect(flags.get("namespace"), flags.get("context"), flags.get("kubeconfig"))
        cluster.http.timeout = httpx2.Timeout(3)
        objects = cluster.items(plural, None if plural == "namespaces" else cluster.namespace)
        return [item["metadata"]["name"] for item in objects]
    except Exception:
        return []


def _tls_context(configuration: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    tls.align(context)
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    return context
