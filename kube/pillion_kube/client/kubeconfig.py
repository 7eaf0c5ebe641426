"""Finds a cluster as kubectl does, and says what is wrong without quoting the kubeconfig."""

# The library's loaders have no annotations.
# mypy: allow-untyped-calls

import os
import re
import ssl
import time
from pathlib import Path

import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config import incluster_config, kube_config
from kubernetes.config.config_exception import ConfigException

from pillion_core import headers, server_list
from pillion_core.client.http import tls
from pillion_core.client.http.addresses import is_loopback
from pillion_core.client.http.network import proxy_for
from pillion_core.errors import PillionError
from pillion_core.text import without_userinfo

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_LISTS = ("clusters", "contexts", "users")
# The library applies the whole kubeconfig again whenever it is asked for the token.
_TOKEN_REUSE_SECONDS = 1.0


class KubeconfigError(PillionError):
    """There is no cluster to use, or its settings cannot work."""


class Target:
    """An API server, the way to reach it, and the credentials and default namespace to use."""

    def __init__(
        self,
        configuration: Configuration,
        namespace: str,
        proxy: str | None,
        context: str | None = None,
    ) -> None:
        self._configuration = configuration
        self.namespace, self.proxy = namespace, proxy
        # The name of the kubeconfig's context. A pod's own cluster has none.
        self.context = context
        self.url = without_userinfo(configuration.host)
        self.server_name: str | None = configuration.tls_server_name
        self.tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        tls.align(self.tls)
        if not configuration.verify_ssl:
            self.tls.check_hostname = False
            self.tls.verify_mode = ssl.CERT_NONE
        if configuration.cert_file:
            self.tls.load_cert_chain(configuration.cert_file, configuration.key_file)
        # A token that cannot be sent is reported now, and not by every request.
        self._credentials = self._read_credentials()
        self._read_at = time.monotonic()

    def credentials(self) -> dict[str, str]:
        """The headers that authenticate a request. A plugin's or a pod's token is kept fresh."""
        if (now := time.monotonic()) - self._read_at > _TOKEN_REUSE_SECONDS:
            self._credentials, self._read_at = self._read_credentials(), now
        return self._credentials

    def _read_credentials(self) -> dict[str, str]:
        token = self._configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        if not (token := (token or "").strip()):
            return {}
        if not token.isascii() or headers.problem("Authorization", token):
            raise KubeconfigError("the kubeconfig's token cannot be sent in a header")
        return {"Authorization": token}


def in_cluster() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and not os.environ.get("KUBECONFIG")


def load(path: str | None = None, context: str | None = None) -> Target:
    """A context's cluster. In a pod with no kubeconfig, the pod's own, with its ServiceAccount."""
    configuration, files = Configuration(), _files(path)
    try:
        merged = _Files(files)
        if merged.config is not None:
            return _from_context(configuration, merged, context)
        if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
            incluster_config.load_incluster_config(configuration)
            # A pod's HTTPS_PROXY is meant for MCP servers, so the API server is reached directly.
            return Target(configuration, _POD_NAMESPACE.read_text(), None)
    except ssl.SSLError as error:
        raise KubeconfigError(f"cannot use the kubeconfig's certificates: {error}") from None
    except (ConfigException, OSError) as error:
        # The library names an entry by its whole content, credentials included.
        cause = re.sub(r"/\{.*", "", str(error), flags=re.DOTALL)
        raise KubeconfigError(f"cannot use the kubeconfig {files}: {cause}") from None
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError):
        raise KubeconfigError(
            f"{files} is not a valid kubeconfig; try `kubectl config view`"
        ) from None
    raise KubeconfigError(f"no kubeconfig at {files}; set KUBECONFIG or pass --kubeconfig")


def contexts(path: str | None) -> list[str]:
    return _contexts(_Files(_files(path)))


def _files(path: str | None) -> str:
    return path or os.environ.get("KUBECONFIG") or "~/.kube/config"


class _Files(kube_config.KubeConfigMerger):
    """Merges as kubectl does. The library reads only UTF-8, and refuses an empty file."""

    def load_config(self, path: str) -> None:
        config = self.config_files[path] = yaml.safe_load(Path(path).read_bytes()) or {}
        if config and self.config_merged is None:
            self.config_merged = kube_config.ConfigNode(path, {key: [] for key in _LISTS}, path)
        for key in _LISTS:
            self._merge(key, config.get(key) or [], path)


def _contexts(merged: _Files) -> list[str]:
    return [str(entry["name"]) for entry in merged.config.value["contexts"]]


def _from_context(configuration: Configuration, merged: _Files, context: str | None) -> Target:
    # Of several files, kubectl takes the first that names a context. The library takes the last.
    current = (file.get("current-context") for file in merged.config_files.values())
    context = context or next(filter(None, current), None)
    if context not in (known := _contexts(merged)):
        problem = f"no context {context!r}" if context else "no current context"
        raise KubeconfigError(f"the kubeconfig has {problem}; --context takes: {', '.join(known)}")
    loader = kube_config.KubeConfigLoader(
        merged.config, context, config_base_path=None, config_persister=merged.save_changes
    )
    loader.load_and_set(configuration)
    # With no server the library tries localhost, and after a failed plugin it goes on anonymously.
    if not server_list.is_http_url(getattr(loader, "host", "")):
        raise KubeconfigError("the kubeconfig's server must be a full https:// URL")
    plugin = loader._user and loader._user.safe_get("exec")
    if plugin and not (configuration.api_key or configuration.cert_file):
        raise KubeconfigError(
            f"the kubeconfig's plugin {plugin.get('command')} gave no credentials; log in again"
        )
    # The library's own choice of a proxy ignores NO_PROXY. kubectl never uses one for loopback.
    usual = None if is_loopback(loader.host) else proxy_for(loader.host)
    proxy = getattr(loader, "proxy", None) or usual
    if proxy and not server_list.is_http_url(proxy):
        raise KubeconfigError("the kubeconfig's proxy-url, or a proxy variable, is not an HTTP URL")
    namespace = str(loader.current_context["context"].get("namespace") or "default")
    return Target(configuration, namespace, proxy, context)
