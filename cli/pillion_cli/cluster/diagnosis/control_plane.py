"""The links that all namespaces share: Kubernetes, the CRDs, the webhook and the controller."""

import base64
import re
import socket
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from pillion_cli.checks.findings import Note, failure, ok, some, unknown, warning
from pillion_cli.cluster import access, forward, freshness, installation
from pillion_cli.cluster.access import Cluster
from pillion_cli.cluster.installation import Installation
from pillion_core import conventions
from pillion_kube.client.api import KubeError
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Kind

MINIMUM_VERSION = (1, 33)
EXPIRY_WARNING = timedelta(days=14)
INSTALL = "install or upgrade the chart: helm upgrade --install pillion charts/pillion ..."
_CRD = Kind("CustomResourceDefinition", "customresourcedefinitions", "apiextensions.k8s.io/v1")
_KINDS = ("mcpservers", "tools", "agents", "models", "queries")


def version(cluster: Cluster) -> Iterator[Note]:
    try:
        found = str(cluster.request("GET", "/version").get("gitVersion"))
    except KubeError as error:
        yield failure(str(error), "check the kubeconfig and its context with `kubectl version`")
        return
    if tuple(map(int, re.findall(r"\d+", found)[:2])) >= MINIMUM_VERSION:
        yield ok(found)
    else:
        yield failure(f"{found} is too old", "upgrade to Kubernetes {}.{}".format(*MINIMUM_VERSION))


def crds(cluster: Cluster) -> Iterator[Note]:
    # Discovery needs no rights.
    try:
        served = cluster.request("GET", f"/apis/{conventions.API_VERSION}")["resources"]
    except KubeError as error:
        if error.status != 404:
            raise
        served = []
    if absent := set(_KINDS) - {resource["name"] for resource in served}:
        yield failure(f"the cluster has no {some(absent)} in {conventions.GROUP}", INSTALL)
        return
    definition = cluster.get(_CRD, f"mcpservers.{conventions.GROUP}")
    schemas = (each["schema"]["openAPIV3Schema"] for each in definition["spec"]["versions"])
    if any(
        "pillion" in schema.get("properties", {}).get("spec", {}).get("properties", {})
        for schema in schemas
    ):
        yield ok("MCPServer, Tool, Agent, Model and Query")
    else:
        yield failure(
            "the MCPServer CRD has no spec.pillion, so it is Ark's",
            "Pillion cannot share a cluster with Ark; see docs/migrating.md",
        )


def webhook(cluster: Cluster, installed: Installation) -> Iterator[Note]:
    if ready := installed.ready_pods(cluster):
        yield ok(f"Service {installed.namespace}/{installed.service} has {len(ready)} ready")
        return
    refused = installed.webhook["failurePolicy"] == "Fail"
    yield failure(
        f"Service {installed.namespace}/{installed.service} has no ready pod, so new pods "
        + ("are refused" if refused else "get no sidecar"),
        look_at(installed, "webhook"),
    )


def certificate(cluster: Cluster, installed: Installation) -> Iterator[Note]:
    """Shakes hands with each replica as the API server does, so it sees what is really served."""
    fix = (
        f"with cert-manager, see `kubectl -n {installed.namespace} describe certificates`; "
        "otherwise renew the TLS Secret and run `helm upgrade`"
    )
    try:
        bundle = base64.b64decode(installed.webhook["clientConfig"]["caBundle"]).decode()
        context = trusting(bundle)
    except (KeyError, ValueError, TypeError, ssl.SSLError):
        yield failure(f"MutatingWebhookConfiguration {installed.name} has no usable caBundle", fix)
        return
    host, ends = f"{installed.service}.{installed.namespace}.svc", []
    for pod, port in sorted(installed.ready_pods(cluster)):
        try:
            with forward.to_pod(cluster, installed.namespace, pod, port) as url:
                ends.append(expiry(context, url, host))
        except ssl.SSLCertVerificationError as error:
            yield failure(f"the API server would not trust {pod}: {error.verify_message}", fix)
            return
        except OSError as error:
            yield failure(f"no TLS handshake with {pod}: {error}", look_at(installed, "webhook"))
            return
    if not ends:
        yield unknown("no webhook pod is ready to show it", "fix the webhook first")
    elif min(ends) - cluster.kube.now < EXPIRY_WARNING:
        yield warning(f"it expires on {min(ends):%Y-%m-%d at %H:%M} UTC", fix)
    else:
        yield ok(f"trusted, and valid until {min(ends):%Y-%m-%d}")


def trusting(bundle: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=bundle)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def expiry(context: ssl.SSLContext, url: str, host: str) -> datetime:
    address = "127.0.0.1", urlsplit(url).port
    with (
        socket.create_connection(address, access.TIMEOUT_SECONDS) as plain,
        context.wrap_socket(plain, server_hostname=host) as secured,
    ):
        not_after = str((secured.getpeercert() or {})["notAfter"])
    return datetime.fromtimestamp(ssl.cert_time_to_seconds(not_after), UTC)


def controller(cluster: Cluster, installed: Installation) -> Iterator[Note]:
    fix = look_at(installed, "controller")
    effect = "so changes and token refreshes do not reach pods"
    labels = f"{installation.SELECTOR},app.kubernetes.io/component=controller"
    found = cluster.items(kinds.POD, installed.namespace, labels)
    if not any(kinds.condition(pod, "Ready").get("status") == "True" for pod in found):
        yield failure(f"no pod of it is ready, {effect}", fix)
        return
    lease = cluster.find(kinds.LEASE, freshness.LEASE, installed.namespace)
    if (
        lease
        and freshness.of_lease(lease, installed.namespace, cluster.kube.now).state == "running"
    ):
        yield ok(f"{lease['spec']['holderIdentity']} leads")
    else:
        yield failure(f"no replica holds the Lease {freshness.LEASE}, {effect}", fix)


def look_at(installed: Installation, component: str) -> str:
    return (
        f"see `kubectl -n {installed.namespace} describe deployments,pods "
        f"-l app.kubernetes.io/component={component}`, and those pods' logs"
    )
