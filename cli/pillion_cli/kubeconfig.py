"""Reads the user's kubeconfig as kubectl does, and says what is wrong without quoting it."""

# The library's loaders have no annotations.
# mypy: allow-untyped-calls

import os
import re
from pathlib import Path

import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.config import incluster_config, kube_config
from kubernetes.config.config_exception import ConfigException

from pillion_core import server_list
from pillion_core.errors import PillionError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_LISTS = ("clusters", "contexts", "users")


class KubeconfigError(PillionError):
    pass


def load(path: str | None, context: str | None) -> tuple[Configuration, str]:
    """A context's settings and namespace. In a pod with no file, the ServiceAccount's."""
    configuration, files = Configuration(), _files(path)
    try:
        merged = _Files(files)
        if merged.config is not None:
            return configuration, _fill(configuration, merged, context)
        if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
            incluster_config.load_incluster_config(configuration)
            return configuration, _POD_NAMESPACE.read_text()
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


def _contexts(merged: kube_config.KubeConfigMerger) -> list[str]:
    return [str(entry["name"]) for entry in merged.config.value["contexts"]]


def _fill(
    configuration: Configuration, merged: kube_config.KubeConfigMerger, context: str | None
) -> str:
    """Returns the context's namespace."""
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
    return str(loader.current_context["context"].get("namespace") or "default")
