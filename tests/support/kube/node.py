"""A one-node cluster with the project's images. It runs only inside `scripts/sandbox`."""

import contextlib
import os
import subprocess
from pathlib import Path

from tests.support.kube.control_plane import ControlPlane, daemon
from tests.support.kube.kubectl import condition
from tests.support.processes import ROOT, Process, missing, require_tool
from tests.support.waiting import wait_until

NODE_IP = "10.200.0.1"
POD_RANGE = "10.244.0.0/24"
RUNTIME_IMAGE = "localhost/pillion-runtime:test"
RUNNER_IMAGE = "localhost/pillion-runner:test"
WEBHOOK_IMAGE = "localhost/pillion-webhook:test"

_SOCKET = Path("/run/containerd/containerd.sock")
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pillion-pause:test"
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "pods0",
            "hairpinMode": True,
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": POD_RANGE},
        }
    ],
}
_DNS = """
.:53 {{
  bind {address}
  kubernetes cluster.local {{
    kubeconfig {kubeconfig} test
  }}
}}
"""


class Cluster(ControlPlane):
    def __init__(self):
        folder = os.environ.get("PILLION_SANDBOX") or missing("to be run by `make test-cluster`")
        super().__init__(Path(folder), NODE_IP)

    def _start(self):
        self._start_containerd()
        with importing((ROOT / ".tools/images").glob("*.tar")):
            super()._start()
            self._start_services()
        self.kubectl.wait_for("node", "node", _takes_pods, timeout=120)

    def _start_containerd(self):
        plugins = Path(require_tool("cnitool")).parents[1] / "lib/cni"
        self.write("cni/pods.conflist", _NETWORK)
        config = self.write("cri.toml", _CONTAINERD.format(folder=self.folder, plugins=plugins))
        self.callback(_remove_containers)
        self.enter_context(daemon("containerd", config=config))
        wait_until(_SOCKET.exists, "containerd")

    def _start_services(self):
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": str(self.ca)}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": f"unix://{_SOCKET}",
            "clusterDNS": [NODE_IP],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "volumePluginDir": str(self.folder / "plugins"),
            # The node is a guest on this machine, and manages none of its resources.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            # Without those cgroups, the kubelet crashes when it takes a deleted pod for resized.
            "featureGates": {"InPlacePodVerticalScaling": False},
            "evictionHard": {"memory.available": "100Mi"},
            "failSwapOn": False,
            "imageGCHighThresholdPercent": 100,
            "oomScoreAdj": 0,
        }
        access = {"kubeconfig": self.kubeconfig}
        for process in (
            daemon("kubelet", config=self.write("kubelet", kubelet), node_ip=NODE_IP, **access),
            daemon("kube-scheduler", leader_elect="false", secure_port=0, **access),
            daemon(
                "kube-proxy",
                proxy_mode="nftables",
                cluster_cidr=POD_RANGE,
                bind_address=NODE_IP,
                conntrack_max_per_core=0,
                oom_score_adj=0,
                **access,
            ),
            daemon("coredns", conf=self.write("Corefile", _DNS.format(address=NODE_IP, **access))),
        ):
            self.enter_context(process)


@contextlib.contextmanager
def importing(archives):
    """Gives the node these images while the block runs, and waits for that at its end."""
    load = [require_tool("ctr"), "--namespace=k8s.io", "images", "import"]
    with contextlib.ExitStack() as stack:
        imports = [stack.enter_context(Process(*load, archive)) for archive in archives]
        yield
        for process in imports:
            assert process.popen.wait() == 0, process.output


def _takes_pods(node):
    return condition(node, "Ready").get("status") == "True" and not node["spec"].get("taints")


def _remove_containers():
    """Their cgroups would outlive the sandbox."""
    state = Path("/run/containerd/runc/k8s.io")
    for container in state.glob("*"):
        subprocess.run([require_tool("runc"), "--root", state, "delete", "--force", container.name])
    for group in Path("/sys/fs/cgroup").glob("*/k8s.io"):
        with contextlib.suppress(OSError):
            group.rmdir()
