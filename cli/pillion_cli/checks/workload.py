"""A workload, and what the webhook makes of its pods."""

import contextlib
from dataclasses import dataclass
from functools import cached_property

from pillion_cli.checks.findings import Subject
from pillion_core import server_list
from pillion_core.conventions import INJECT_LABEL
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import Json
from pillion_runtime.proxy.policy.selection import Selection
from pillion_webhook.inject import annotations, exposure, sidecar, workloads
from pillion_webhook.inject import pod as pods
from pillion_webhook.inject.injection import Decision
from pillion_webhook.inject.settings import Settings

MODES = ("enabled", "opt-in")


@dataclass(frozen=True)
class Workload:
    """An object of one of the kinds in `workloads.POD_PATHS`."""

    subject: Subject
    group: str
    body: Json
    # Its namespace's label.
    mode: str | None
    settings: Settings
    # A pod that the API server has admitted already, and that the webhook will not see again.
    is_admitted: bool = False

    def field(self, rest: str) -> str:
        """The path of a field of the pod, from the workload's root."""
        return ".".join([*workloads.POD_PATHS[self.group, self.subject.kind], rest])

    def annotation(self, key: str) -> str:
        return self.field(f"metadata.annotations[{key}]")

    @cached_property
    def template(self) -> Json:
        """The pod as it is written, or nothing if the workload has none."""
        return workloads.pod_of(self.group, self.subject.kind, self.body) or {}

    @property
    def labels(self) -> Json:
        return workloads.metadata(self.template, "labels")

    @cached_property
    def asks_for(self) -> list[str]:
        """The annotations that are meant for Pillion."""
        written = workloads.metadata(self.template, "annotations")
        return sorted(filter(annotations.is_meant_for_pillion, written))

    @property
    def is_selected(self) -> bool:
        """Whether the API server sends its pods to the webhook for a sidecar."""
        return self.mode == "enabled" or (self.mode == "opt-in" and INJECT_LABEL in self.labels)

    @cached_property
    def decision(self) -> Decision | PillionError:
        """The webhook's answer, or its refusal."""
        if self.is_admitted or self.mode not in MODES:
            return Decision()
        try:
            if self.is_selected:
                return workloads.of_pod(self.group, self.subject.kind, self.body, self.settings)
            # The guard of the config Secret also sees the pods that have not opted in.
            exposure.check(pods.read(self.template, self.field("").rstrip(".")), self.settings)
        except PillionError as error:
            return error
        return Decision()

    @cached_property
    def injected(self) -> Json | None:
        """The pod with its sidecar, or None if it gets none."""
        if isinstance(self.decision, PillionError) or not self.template:
            return None
        patched = self.decision.apply(self.body) if self.decision.patch else self.body
        pod = workloads.pod_of(self.group, self.subject.kind, patched) or {}
        with contextlib.suppress(PillionError):
            if sidecar.find(pods.read(pod)):
                return pod
        return None

    @cached_property
    def flags(self) -> dict[str, str]:
        """What its sidecar is started with."""
        found = sidecar.find(pods.read(self.injected)) if self.injected else None
        given = sidecar.flags(found.args) if found else {}
        return {flag: value.replace("$$", "$") for flag, value in given.items()}

    def names(self, flag: str) -> tuple[str, ...]:
        return tuple(filter(None, self.flags.get(flag, "").split(",")))

    @cached_property
    def selection(self) -> Selection:
        inline = None
        # A list that has a $(VARIABLE) may parse only once the kubelet has filled that in.
        with contextlib.suppress(server_list.ServerListError):
            if "--inline" in self.flags:
                inline = tuple(server_list.parse(self.flags["--inline"]))
        servers = self.names("--servers") if "--servers" in self.flags else None
        lists = map(self.names, ("--run", "--agents", "--models"))
        return Selection(servers, self.flags.get("--agent"), inline, *lists)
