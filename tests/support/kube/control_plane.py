"""etcd, the API server and the controller manager, as child processes. They need no root."""

import contextlib
import json
import ssl

import httpx2

from tests.support.kube.certificates import Authority
from tests.support.kube.kubectl import Kubectl
from tests.support.processes import Process, free_port, require_tool
from tests.support.waiting import wait_until

SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE = "10.96.0.1"


def daemon(program, *arguments, **flags):
    """A Process, with `cert_dir=x` given as `--cert-dir=x`."""
    options = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    return Process(require_tool(program), *arguments, *options)


class ControlPlane(contextlib.ExitStack):
    def __init__(self, folder, address="127.0.0.1"):
        super().__init__()
        self.folder, self.address, self.port = folder, address, free_port()
        self.url = f"https://{address}:{self.port}"
        self._etcd = f"http://127.0.0.1:{free_port()}"

        self._authority = authority = Authority()
        self.ca = self.write("ca.crt", authority.certificate)
        hosts = [address, API_SERVICE, "kubernetes.default.svc"]
        self._serving = self._write_pair("serving", authority.issue("CN=apiserver", hosts))
        self._admin = self._write_pair("admin", authority.issue("CN=admin,O=system:masters"))
        user = dict(zip(("client-certificate", "client-key"), map(str, self._admin), strict=True))
        self.kubeconfig = self._write_kubeconfig("admin", user)
        self.kubectl = Kubectl(self.kubeconfig)

    def __enter__(self):
        with contextlib.ExitStack() as unwind:
            unwind.push(self)
            self._start()
            unwind.pop_all()
        return self

    def write(self, name, content):
        """Saves text, or anything else as JSON, among the cluster's files."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        path.chmod(0o600)
        return path

    def kubeconfig_for(self, namespace, service_account, duration="1h"):
        """A kubeconfig with no more rights than that ServiceAccount."""
        command = "create", "token", service_account, f"--duration={duration}"
        token = self.kubectl.within(namespace)(*command).strip()
        return self._write_kubeconfig(f"{namespace}.{service_account}", {"token": token})

    def kubeconfig_of(self, subject):
        """A kubeconfig for a person, such as `CN=ada,O=approvers`."""
        name = subject.replace("=", "-").replace(",", ".")
        files = map(str, self._write_pair(name, self._authority.issue(subject)))
        user = dict(zip(("client-certificate", "client-key"), files, strict=True))
        return self._write_kubeconfig(name, user)

    def client(self):
        """An HTTP client with every right, for when a kubectl process per request is too slow."""
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(*self._admin)
        return httpx2.Client(base_url=self.url, verify=context, timeout=60)

    def stop_apiserver(self):
        self._apiserver.stop()

    def start_apiserver(self):
        self._apiserver = self.enter_context(
            daemon(
                "kube-apiserver",
                etcd_servers=self._etcd,
                bind_address=self.address,
                advertise_address=self.address,
                secure_port=self.port,
                # An Endpoints object may not name a loopback address.
                endpoint_reconciler_type="none" if self.address == "127.0.0.1" else "lease",
                service_cluster_ip_range=SERVICE_RANGE,
                authorization_mode="RBAC",
                # OpenShift has it on, and it asks for more rights than the default does.
                enable_admission_plugins="OwnerReferencesPermissionEnforcement",
                client_ca_file=self.ca,
                tls_cert_file=self._serving[0],
                tls_private_key_file=self._serving[1],
                kubelet_client_certificate=self._admin[0],
                kubelet_client_key=self._admin[1],
                kubelet_preferred_address_types="InternalIP",
                service_account_issuer="https://kubernetes.default.svc",
                # Managed clusters have audiences that no list of usual ones could foresee.
                api_audiences="https://kubernetes.default.svc,this-cluster",
                service_account_key_file=self._serving[0],
                service_account_signing_key_file=self._serving[1],
            )
        )
        wait_until(self._is_ready, "the API server", timeout=300, interval=0.3)

    def restart_apiserver(self):
        self.stop_apiserver()
        self.start_apiserver()

    def _is_ready(self):
        assert self._apiserver.popen.poll() is None, self._apiserver.output[-3000:]
        return self.kubectl.run("get", "--raw=/readyz").returncode == 0

    def _start(self):
        self.enter_context(
            daemon(
                "etcd",
                data_dir=self.folder / "etcd",
                listen_client_urls=self._etcd,
                advertise_client_urls=self._etcd,
                listen_peer_urls=f"http://127.0.0.1:{free_port()}",
            )
        )
        self.start_apiserver()
        self.enter_context(
            daemon(
                "kube-controller-manager",
                kubeconfig=self.kubeconfig,
                leader_elect="false",
                secure_port=0,
                root_ca_file=self.ca,
                service_account_private_key_file=self._serving[1],
                flex_volume_plugin_dir=self.folder / "plugins",
                kube_api_qps=200,
                kube_api_burst=400,
            )
        )

    def _write_pair(self, name, pair):
        return self.write(f"{name}.crt", pair.certificate), self.write(f"{name}.key", pair.key)

    def _write_kubeconfig(self, name, user):
        cluster = {"server": self.url, "certificate-authority": str(self.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        return self.write(f"{name}.kubeconfig", config)
