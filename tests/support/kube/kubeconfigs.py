"""Kubeconfig files whose clusters are on this machine, and by default not there at all."""

import os

import yaml

from tests.support.processes import free_port


def kubeconfig(path, name, user=None, cluster=None, **context):
    server = {"server": f"https://127.0.0.1:{free_port()}"} if cluster is None else cluster
    body = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": user or {"token": f"{name}-token"}}],
    }
    path.write_text(yaml.safe_dump(body))
    return str(path)


def use_two_files(folder, monkeypatch):
    files = (kubeconfig(folder / "a", "work", namespace="team-a"), kubeconfig(folder / "b", "home"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    return files
