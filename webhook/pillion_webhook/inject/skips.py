"""Why a pod is admitted without a patch. The first reason that holds is the one given."""

import enum

from pillion_core import conventions
from pillion_webhook.inject.pod import Pod, Requirement, Spec

_SYSTEM_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")
# Only Windows nodes have this label.
_WINDOWS_LABEL = "node.kubernetes.io/windows-build"


class Skip(enum.Enum):
    """A reason not to inject. Its value completes the warning."""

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
    """The reason not to inject the pod, if there is one."""
    spec = pod.spec
    holds = {
        Skip.DISABLED: pod.metadata.labels.get(conventions.INJECT_LABEL) == "disabled",
        Skip.STATIC: "kubernetes.io/config.mirror" in pod.metadata.annotations,
        Skip.HOST_NETWORK: spec.host_network,
        Skip.WINDOWS: _needs_windows(spec),
    }
    return next((reason for reason, is_true in holds.items() if is_true), None)


def _needs_windows(spec: Spec) -> bool:
    """Whether the pod can be scheduled on no Linux node."""
    selected = [Requirement(key, "In", [value]) for key, value in spec.node_selector.items()]
    if spec.os.name == "windows" or any(map(_rules_out_linux, selected)):
        return True
    # A node must meet every requirement of any one term. An empty term matches no node.
    terms = spec.affinity.node_affinity.required.get("nodeSelectorTerms", [])
    choices = [t.match_expressions for t in terms if t.match_expressions or t.match_fields]
    return bool(choices) and all(any(map(_rules_out_linux, choice)) for choice in choices)


def _rules_out_linux(requirement: Requirement) -> bool:
    if requirement.key in _SYSTEM_LABELS:
        return requirement.operator == ("NotIn" if "linux" in requirement.values else "In")
    return requirement.key == _WINDOWS_LABEL and requirement.operator in ("In", "Exists")
