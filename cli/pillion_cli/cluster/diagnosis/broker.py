"""What a gated call or a Query needs: the broker, its policy, and what each pod has for it."""

import base64
import ssl
from collections.abc import Iterable, Iterator

from pillion_cli.checks.findings import Note, failure, ok, some, warning
from pillion_cli.cluster import approvals, forward, pods
from pillion_cli.cluster.access import Cluster
from pillion_cli.cluster.diagnosis import control_plane
from pillion_cli.cluster.diagnosis.namespace import Namespace
from pillion_cli.cluster.installation import Installation, serving
from pillion_core import config
from pillion_core.broker_api import CA_KEY
from pillion_core.conventions import AGENTS_ANNOTATION, BROKER_URL_VARIABLE, CONFIG_SECRET
from pillion_kube.resources.kinds import Json, Kind

_ADMISSION = "admissionregistration.k8s.io/v1"
_POLICY = (
    Kind("ValidatingAdmissionPolicy", "validatingadmissionpolicies", _ADMISSION),
    Kind("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", _ADMISSION),
)


def installed(cluster: Cluster, release: Installation) -> Iterator[Note]:
    """Says nothing if the chart has no broker."""
    if not approvals.has_broker(cluster):
        return
    service = f"Service {release.namespace}/{release.broker}"
    if ready := release.ready_pods(cluster, release.broker):
        yield ok(f"{service} has {len(ready)} ready")
    else:
        message = f"{service} has no ready pod, so calls that need it are refused"
        yield failure(message, control_plane.look_at(release, "broker"))
    name = f"{release.name}-approvals"
    for kind in _POLICY:
        if cluster.find(kind, name) is None:
            message = f"{kind.name} {name} is missing, so a decision can bear anyone's name"
            yield failure(message, control_plane.INSTALL)


def gates(space: Namespace, among: Iterable[Json]) -> Iterator[Note]:
    """Says nothing if none of the namespace's calls needs approval."""
    if space.rendered and _has_gates(space.rendered) and approvals.has_broker(space.cluster):
        yield from reach(space, among, "their calls that need approval")


def executors(space: Namespace, among: Iterable[Json]) -> Iterator[Note]:
    """Says nothing if no pod is meant to run Queries."""
    meant = [
        pod for pod in among if AGENTS_ANNOTATION in (pod["metadata"].get("annotations") or {})
    ]
    if meant and approvals.has_broker(space.cluster):
        yield from reach(space, meant, "their requests for Queries")


def reach(space: Namespace, among: Iterable[Json], calls: str) -> Iterator[Note]:
    """Whether the pods have a token for the broker, and trust its certificate."""
    if early := [pod["metadata"]["name"] for pod in among if _cannot_ask(pod)]:
        yield warning(
            f"older than the broker, so {calls} are refused: {some(early)}",
            "restart those pods",
        )
    if release := serving(space.installed, space.name):
        yield from _certificate(space, release)


def _has_gates(rendered: config.Config) -> bool:
    return any(server.tools.gates for server in rendered.servers) or any(
        agent.gates or any(entry.gate for entry in agent.narrowed) for agent in rendered.agents
    )


def _cannot_ask(pod: Json) -> bool:
    sidecar = pods.sidecar(pod)
    variables = (variable["name"] for variable in (sidecar or {}).get("env", []))
    return sidecar is not None and BROKER_URL_VARIABLE not in variables


def _certificate(space: Namespace, release: Installation) -> Iterator[Note]:
    """Shakes hands with each replica as this namespace's sidecars do."""
    try:
        ca = base64.b64decode((space.secret or {})["data"][CA_KEY]).decode()
        context = control_plane.trusting(ca)
    except (KeyError, ValueError, ssl.SSLError):
        message = f"Secret {CONFIG_SECRET} lacks the broker's CA, so sidecars cannot call it"
        yield failure(message, control_plane.look_at(release, "controller"))
        return
    host, ends = f"{release.broker}.{release.namespace}.svc", []
    fix = f"give the broker a current certificate for {host}; see docs/broker.md"
    for pod, port in sorted(release.ready_pods(space.cluster, release.broker)):
        try:
            with forward.to_pod(space.cluster, release.namespace, pod, port) as url:
                ends.append(control_plane.expiry(context, url, host))
        except ssl.SSLCertVerificationError as error:
            yield failure(f"sidecars would not trust {pod}: {error.verify_message}", fix)
            return
        except OSError as error:
            look = control_plane.look_at(release, "broker")
            yield failure(f"no TLS handshake with {pod}: {error}", look)
            return
    if ends and min(ends) - space.cluster.kube.now < control_plane.EXPIRY_WARNING:
        yield warning(f"the broker's certificate expires on {min(ends):%Y-%m-%d}", fix)
    elif ends:
        yield ok(f"sidecars trust the broker, until {min(ends):%Y-%m-%d}")
