"""Runs the checks of exposure on a cluster's pods, and asks its API server about rights."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pillion_cli.checks import exposure, services
from pillion_cli.checks.exposure import Right
from pillion_cli.checks.findings import Note, guarded
from pillion_cli.checks.setup import Setup
from pillion_cli.cluster import access, approvals, pods
from pillion_cli.cluster.access import Cluster
from pillion_cli.cluster.diagnosis.namespace import Namespace
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json, Kind

_ACCESS_REVIEW = Kind(
    "LocalSubjectAccessReview", "localsubjectaccessreviews", "authorization.k8s.io/v1"
)


def of_pods(space: Namespace, among: Iterable[Json]) -> Iterator[Note]:
    yield from exposure.of_pods(list(filter(pods.sidecar, among)), space.rendered)


def of_accounts(space: Namespace, among: Iterable[Json], setup: Setup | None) -> Iterator[Note]:
    rights = exposure.rights(setup)
    for account, its_pods in _by_account(filter(exposure.holds_token, among)):
        may = functools.partial(_may, space, account)
        yield exposure.of_account(account, its_pods, rights, may)


def of_approvers(space: Namespace, among: Iterable[Json]) -> Iterator[Note]:
    if (users := _by_account(among)) and approvals.has_broker(space.cluster):
        for account, its_pods in users:
            yield exposure.of_approver(account, its_pods, functools.partial(_may, space, account))


def of_servers(space: Namespace) -> Iterator[Note]:
    for server in space.servers:
        address = server.get("status", {}).get("resolvedAddress", "")
        if place := services.named_by(address, space.name):
            yield from guarded(_of_server(space.cluster, server["metadata"]["name"], *place))


def _of_server(cluster: Cluster, server: str, namespace: str, service: str) -> Iterator[Note]:
    labels = (cluster.find(kinds.SERVICE, service, namespace) or {}).get("spec", {}).get("selector")
    behind = cluster.items(kinds.POD, namespace, pods.selector(labels)) if labels else []
    yield from exposure.of_server(server, list(filter(pods.sidecar, filter(pods.is_live, behind))))


def _by_account(among: Iterable[Json]) -> list[tuple[str, list[Json]]]:
    users: dict[str, list[Json]] = defaultdict(list)
    for pod in filter(pods.sidecar, among):
        users[exposure.account_of(pod)].append(pod)
    return sorted(users.items())


def _may(space: Namespace, account: str, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    user, groups = exposure.names_of(space.name, account)
    what = {"group": right.group, "resource": resource, "subresource": subresource}
    location = access.path(_ACCESS_REVIEW, space.name)
    for verb in right.verbs:
        attributes = {**what, "name": right.name, "namespace": space.name, "verb": verb}
        review = {"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}}
        if space.cluster.request("POST", location, json=review)["status"]["allowed"]:
            return True
    return False
