"""What the Roles and bindings in the files let a ServiceAccount do."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pillion_cli.checks.exposure import Right, names_of
from pillion_cli.files.manifests import Manifest
from pillion_kube.resources.kinds import Json

_GROUP = "rbac.authorization.k8s.io"
_EVERYTHING = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
# Of Kubernetes' own ClusterRoles, those that reach credentials. The rule for the last two is only
# as exact as the questions that are asked of it.
_EDITS = {"apiGroups": ["", "apps", "batch"], "resources": ["*"], "verbs": ["*"]}
_BUILT_IN = {"cluster-admin": [_EVERYTHING], "admin": [_EDITS], "edit": [_EDITS]}


class Roles:
    """The files' RBAC objects and ServiceAccounts. A role that they lack grants nothing."""

    def __init__(self, manifests: Iterable[Manifest], default_namespace: str) -> None:
        self._rules: dict[tuple[str, str], list[Any]] = {("", k): v for k, v in _BUILT_IN.items()}
        self._accounts: dict[tuple[str, str], Json] = {}
        # By user or group: the namespace that a binding holds in ("" for all), and its role.
        self._bound: dict[str, list[tuple[str, tuple[str, str]]]] = defaultdict(list)
        for item in manifests:
            is_global = item.kind.startswith("Cluster")
            namespace = "" if is_global else item.namespace or default_namespace
            if (item.group, item.kind) == ("", "ServiceAccount"):
                self._accounts[namespace, item.name] = item.body
            elif item.group == _GROUP and item.kind.endswith("Role"):
                self._rules[namespace, item.name] = _list(item.body, "rules")
            elif item.group == _GROUP and isinstance(role := item.body.get("roleRef"), dict):
                place = "" if role.get("kind") == "ClusterRole" else namespace
                for subject in _list(item.body, "subjects"):
                    bound = namespace, (place, str(role.get("name")))
                    self._bound[_name(subject, namespace or default_namespace)].append(bound)

    def may(self, namespace: str, account: str, right: Right) -> bool:
        user, groups = names_of(namespace, account)
        return any(
            _allows(rule, right)
            for name in (user, *groups)
            for within, role in self._bound.get(name, ())
            if within in ("", namespace)
            for rule in self._rules.get(role, ())
        )

    def mounts_token(self, namespace: str, account: str, pod: Json) -> bool:
        """Whether the API server would add the account's token to the pod."""
        field = "automountServiceAccountToken"
        choices = pod["spec"].get(field), self._accounts.get((namespace, account), {}).get(field)
        return bool(next((each for each in choices if each is not None), True))


def _name(subject: Any, namespace: str) -> str:
    match subject:
        case {"kind": "ServiceAccount", "name": name}:
            return names_of(subject.get("namespace") or namespace, name)[0]
        case {"name": name}:
            return str(name)
    return ""


def _allows(rule: Any, right: Right) -> bool:
    def has(field: str, *wanted: str) -> bool:
        return any(each in ("*", *wanted) for each in _list(rule, field))

    names, subresource = _list(rule, "resourceNames"), right.resource.partition("/")[2]
    return (
        has("apiGroups", right.group)
        and has("resources", right.resource, f"*/{subresource}")
        and has("verbs", *right.verbs)
        and (not names or right.name in names)
    )


def _list(body: Any, field: str) -> list[Any]:
    found = body.get(field) if isinstance(body, dict) else None
    return found if isinstance(found, list) else []
