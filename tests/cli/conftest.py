import pytest


@pytest.fixture(autouse=True)
def no_cluster_of_the_users(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.delenv("AGENT_MCP_URL", raising=False)
