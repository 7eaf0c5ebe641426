"""What the controller provides for the broker and its callers."""

import json

import pytest

from tests.apiserver.broker.parts import AUTHORITY, Team
from tests.apiserver.controller import Controller
from tests.support.kube import manifests
from tests.support.kube.certificates import Authority
from tests.support.processes import free_port
from tests.support.waiting import wait_until


@pytest.mark.long
def test_the_ca_and_the_names_of_servers_are_kept_current_and_leave_with_the_config(
    namespace, api, broker, controller_kubeconfig, tmp_path
):
    def published_ca():
        return (namespace.secret("pillion-config") or {}).get("broker-ca.crt")

    pod, ca_file = Team(namespace, api, broker).pod(), tmp_path / "ca.crt"
    assert "the controller has not written" in pod.open()["message"]
    ca_file.write_text(AUTHORITY.certificate)
    flags = f"--namespace={namespace.namespace}", f"--broker-ca={ca_file}"
    with Controller(controller_kubeconfig, *flags) as controller:
        wait_until(lambda: pod.open().get("code") == "forbidden", "the selections", interval=0.2)
        assert published_ca() == AUTHORITY.certificate

        url = f"http://127.0.0.1:{free_port()}/mcp"
        namespace.apply(manifests.mcp_server("files", url=url, headers={"X-Key": "hunter2"}))
        wait_until(lambda: "id" in pod.open(), "the new server", interval=0.2)
        [text] = namespace.get("configmap", "pillion-selections")["data"].values()
        assert json.loads(text) == {"servers": ["files"]}

        ca_file.write_text(AUTHORITY.certificate + AUTHORITY.issue("CN=leaf").key)
        wait_until(lambda: "holds a private key" in controller.output, "the refusal")
        assert published_ca() == AUTHORITY.certificate
        ca_file.write_text(both := AUTHORITY.certificate + Authority("next").certificate)
        wait_until(lambda: published_ca() == both, "the new CA", interval=0.2)

        namespace("delete", "pod", "agent")
        namespace("label", "namespace", namespace.namespace, "pillion.dev/inject-")
        wait_until(lambda: not namespace.get("configmap", "pillion-selections"), interval=0.2)
