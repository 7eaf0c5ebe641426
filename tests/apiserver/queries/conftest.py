"""A controller and two brokers with exactly the chart's rights, for one namespace of Agents."""

import functools

import pytest

from tests.apiserver.broker.parts import AUTHORITY, Broker
from tests.apiserver.controller import Controller, wait_for_config
from tests.apiserver.queries.parts import Askers, model, resource
from tests.support.kube import manifests
from tests.support.kube.helm import RELEASE, SYSTEM
from tests.support.kube.namespaces import namespaces
from tests.support.processes import free_port


@pytest.fixture(scope="package")
def home(kubectl):
    with namespaces(kubectl) as new:
        yield new()


@pytest.fixture(scope="package")
def new_broker(cluster, home, tmp_path_factory):
    kubeconfig = cluster.kubeconfig_for(SYSTEM, f"{RELEASE}-broker")
    folder = tmp_path_factory.mktemp("brokers")
    return functools.partial(Broker, kubeconfig, folder, f"--namespace={home.namespace}")


@pytest.fixture(scope="package")
def running(home, new_broker, controller_kubeconfig, tmp_path_factory):
    ca_file = tmp_path_factory.mktemp("ca") / "ca.crt"
    ca_file.write_text(AUTHORITY.certificate)
    flags = f"--namespace={home.namespace}", f"--broker-ca={ca_file}"
    # All three start before any is waited for.
    processes = Controller(controller_kubeconfig, *flags), new_broker(), new_broker()
    try:
        with processes[0], processes[1], processes[2]:
            yield processes
            assert not any("internal error" in each.output for each in processes)
            assert not any("hunter2" in each.output for each in processes)
    finally:
        for each in processes:
            each.stop()


@pytest.fixture(scope="package")
def brokers(running):
    return running[1:]


@pytest.fixture(scope="package")
def askers(cluster, home, brokers):
    nowhere = f"http://127.0.0.1:{free_port()}"
    files = manifests.mcp_server("files", url=f"{nowhere}/mcp", headers={"Authorization": "shared"})
    files["metadata"]["labels"] = {"kind": "storage"}
    binding = {"mcpServerRef": {"name": "files"}, "toolName": "read"}
    home.apply(
        manifests.secret("ada", {"token": "Bearer hunter2"}),
        model("default", f"{nowhere}/v1"),
        files,
        resource("Tool", "read", {"reads": "yes"}, type="mcp", mcp=binding),
        resource("Agent", "writer", prompt="Write.", tools=[{"type": "mcp", "name": "read"}]),
        resource("Agent", "critic", {"role": "review"}, prompt="Judge."),
    )
    wait_for_config(home, lambda config: len(config["agents"]) == 2)
    with cluster.client() as api:
        yield Askers(home, api, brokers[0])


@pytest.fixture
def team(askers):
    """Starts with no Query and no pod."""
    yield askers
    for path in (askers.queries, f"{askers.core}/pods"):
        askers.api.delete(path).raise_for_status()


@pytest.fixture
def executor(team):
    return team.executor("executor")
