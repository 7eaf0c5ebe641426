"""Runs the checks of exposure on the pods that the files' workloads would get."""

import functools
from collections.abc import Iterator

from pillion_cli.checks import exposure, services
from pillion_cli.checks.files.roles import Roles
from pillion_cli.checks.findings import Note
from pillion_cli.checks.setup import Setup
from pillion_kube.resources.kinds import SERVICE, Json


def of(setup: Setup, roles: Roles) -> Iterator[Note]:
    rights, served = exposure.rights(setup), list(_selectors(setup))
    for workload in setup.workloads:
        if not workload.injected:
            continue
        pod = workload.injected | {"metadata": {"name": workload.subject.name}}
        for note in exposure.of_pods([pod], setup.config):
            yield note.about(workload.subject, workload.field("spec.containers"))
        for server, selector in served:
            if selector.items() <= workload.labels.items():
                for note in exposure.of_server(server, [pod]):
                    yield note.about(workload.subject, workload.field("metadata.labels"))
        account = exposure.account_of(pod)
        may = functools.partial(roles.may, setup.name, account)
        found = [exposure.of_approver(account, [pod], may)] if setup.has_broker is not False else []
        if exposure.holds_token(pod) or roles.mounts_token(setup.name, account, pod):
            found.insert(0, exposure.of_account(account, [pod], rights, may))
        # The cluster may have more bindings than the files, so finding none shows nothing.
        for note in (note for note in found if note.result != "ok"):
            yield note.about(workload.subject, workload.field("spec.serviceAccountName"))


def _selectors(setup: Setup) -> Iterator[tuple[str, Json]]:
    """Each server that is behind a Service of this namespace, with that Service's selector."""
    for server in setup.servers:
        name = server.metadata.name
        key = services.named_by(setup.entries[name].url, setup.name)
        service = setup.objects.get(SERVICE, *key) if key and key[0] == setup.name else None
        selector = (service or {}).get("spec", {}).get("selector")
        if selector and isinstance(selector, dict):
            yield name, selector
