"""Why a pod is admitted without a patch. The first reason that holds is the one given."""

import enum

from pillion_core import conventions
from pillion_webhook.pod import Pod


class Skip(enum.Enum):
    DISABLED = f"it is labelled {conventions.INJECT_LABEL}: disabled"
    STATIC = "it mirrors a static pod, which cannot mount a Secret"
    HOST_NETWORK = "it uses hostNetwork, so every process on the node could use its tools"
    WINDOWS = "it runs on Windows, and the sidecar needs Linux"
    ALREADY_INJECTED = "it already has the sidecar"

    @property
    def is_surprising(self) -> bool:
        """Whether the pod's author may expect tools that it will not get."""
        return self not in (Skip.DISABLED, Skip.ALREADY_INJECTED)


def skip_reason(pod: Pod) -> Skip | None:
    """Why the pod is rightly without a sidecar."""
    spec = pod.spec
    systems = (spec.os.name, spec.node_selector.get("kubernetes.io/os"))
    holds = {
        Skip.DISABLED: pod.metadata.labels.get(conventions.INJECT_LABEL) == "disabled",
        Skip.STATIC: "kubernetes.io/config.mirror" in pod.metadata.annotations,
        Skip.HOST_NETWORK: spec.host_network,
        Skip.WINDOWS: "windows" in systems,
    }
    return next((reason for reason, is_true in holds.items() if is_true), None)
