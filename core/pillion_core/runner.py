"""What the controller, the webhook and the runner agree on about a stdio server's container.

The controller writes a server's `Launch` into a Secret. The controller or the webhook gives the
server a container that mounts it, and the runner in that container starts what it describes.
"""

import hashlib
import hmac
from typing import Annotated, Any, Literal

import msgspec

from pillion_core import __version__

# On a namespace, the label that allows services. On a pod, the annotation that names its servers.
RUN_LABEL = RUN_ANNOTATION = "pillion.dev/run"
# As a label on what the controller keeps for a server, it holds the server's `short_name`. As an
# annotation there, it holds the MCPServer's whole name.
SERVER_LABEL = "pillion.dev/server"
PREFIX = "pillion-run-"
PORT = 8080
IMAGE_USER = 65532

SETTINGS_FOLDER = "/pillion/settings"
# The key in the Secret, and so the file's name. A pod cannot mount a service's by mistake.
SERVICE_FILE, POD_FILE = "service.json", "pod.json"
HOME = "/pillion/home"
SOCKETS_FOLDER = "/pillion/sockets"
# In a server's own image: a copy of the runner, and the pipe that holds back the entrypoint.
COPY_FOLDER = "/pillion/runner"
HOLDING_PIPE = f"{COPY_FOLDER}/hold"
MODULE = "pillion_runtime.runner"
# Isolated, so that a server's PYTHONPATH and the like never reach the runner itself.
PYTHON = ("/opt/pillion/bin/python", "-I", "-m")
COPIED_PYTHON = (f"{COPY_FOLDER}/bin/python", "-I", "-m")

# The runner's exit status when it cannot install the package.
INSTALL_FAILED = 3

_LONGEST_SHORT_NAME = 48


class _Strict(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Refuses unknown keys, so that an older runner ignores no restriction of a later release."""


class Launch(_Strict, frozen=True, omit_defaults=True):
    """How to start one server, with every reference filled in."""

    npm: str | None = None
    # A requirement, as pip takes it.
    pypi: str | None = None
    # Empty means the package's own program, or the image's entrypoint.
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    # The names of the variables whose values came from a Secret.
    secret_names: tuple[str, ...] = ()
    shared: bool = False

    def __repr__(self) -> str:
        # It holds credentials, and a repr ends up in tracebacks.
        return "Launch(...)"


class Variable(_Strict, frozen=True, omit_defaults=True):
    """An entry for a container's `env`."""

    name: str
    value: str | None = None
    value_from: dict[str, Any] | None = None


_Quantities = dict[Literal["requests", "limits"], dict[str, str | int | float]]


def _default_resources() -> _Quantities:
    return {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}


class RunnerSettings(_Strict, frozen=True):
    """What the cluster's operator decides for every server's container: the chart's `runner`."""

    image: Annotated[str, msgspec.Meta(pattern=r"^\S+$")] = f"pillion-runner:{__version__}"
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: tuple[str, ...] = ()
    # A service's user and group. 0 leaves both to the cluster, as OpenShift demands.
    user: Annotated[int, msgspec.Meta(ge=0)] = IMAGE_USER
    resources: _Quantities = msgspec.field(default_factory=_default_resources)
    env: tuple[Variable, ...] = ()

    def quantities(self) -> dict[str, dict[str, str]]:
        return {
            side: {name: str(value).strip() for name, value in values.items()}
            for side, values in self.resources.items()
        }


def short_name(server: str) -> str:
    """An MCPServer's name as it fits, after a prefix, in the name of a Service or a container."""
    if len(server) <= _LONGEST_SHORT_NAME and "." not in server:
        return server
    digest = hashlib.sha256(server.encode()).hexdigest()[:10]
    return f"{server.replace('.', '-')[: _LONGEST_SHORT_NAME - 11]}-{digest}"


def object_name(server: str) -> str:
    """The name of the server's Secret, Service and Deployment, or of its container in a pod."""
    return PREFIX + short_name(server)


def socket_folder(server: str) -> str:
    return f"{SOCKETS_FOLDER}/{short_name(server)}"


def socket_path(server: str) -> str:
    return f"{socket_folder(server)}/mcp.sock"


def revision(key: str, content: bytes) -> str:
    """Stands for the content in a pod's spec. Without the key, no value can be guessed from it."""
    return hmac.new(key.encode(), content, hashlib.sha256).hexdigest()[:20]
