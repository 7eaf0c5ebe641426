"""The status and config of servers that take their callers' own tokens, with a real controller."""

import json

from tests.apiserver.broker.parts import AUTHORITY
from tests.apiserver.controller import Controller, tool_names, wait_for_config, wait_for_reason
from tests.controller.oauth.remote import Remote
from tests.controller.objects import agent
from tests.support.kube.kubectl import condition
from tests.support.kube.manifests import mcp_server, secret
from tests.support.processes import pillion
from tests.support.waiting import wait_until


def test_a_server_that_needs_a_user_fails_only_when_it_is_down(
    controller_kubeconfig, namespace, tmp_path
):
    def apply(**oauth):
        own = {"oauth": {"mode": "perUser", **oauth}}
        namespace.apply(mcp_server("notes", url=remote.url, pollInterval="1s", pillion=own))

    def available(reason, kind="mcpserver", name="notes"):
        return condition(wait_for_reason(namespace, kind, name, reason), "Available")

    (tmp_path / "ca.crt").write_text(AUTHORITY.certificate)
    flags = [f"--broker-ca={tmp_path / 'ca.crt'}", "--broker-verifies-users"]
    flags.append(f"--namespace={namespace.namespace}")
    with Remote().running() as remote, Controller(controller_kubeconfig, *flags) as controller:
        apply()
        as_pod = {"oauth": {"mode": "workload"}}
        namespace.apply(
            agent("writer", "notes-echo"), mcp_server("own", url=remote.url, pillion=as_pod)
        )
        assert available("PerUserCredentials")["status"] == "True"
        assert "perUser" in namespace("get", "mcpservers")
        assert "perUser" in pillion("status", "-n", namespace.namespace).stdout
        assert controller.metric("probes_total", result="failure") == 0
        assert controller.metric("mcpservers", available="False") == 0
        assert "listingTokenRef" in available("ToolNotFound", "agent", "writer")["message"]
        assert not namespace.items(
            "events", "--field-selector=type=Warning,involvedObject.name=notes"
        )
        assert remote.issuer in available("PerPodCredentials", name="own")["message"]
        config = wait_for_config(namespace, lambda config: "identity" in config["servers"]["own"])
        assert config["servers"]["own"]["identity"]["tokenEndpoint"] == f"{remote.issuer}/token"

        token = remote.authority.issue("lister")
        namespace.apply(secret("lister", {"token": f"Bearer {token.access}\n"}))
        apply(listingTokenRef={"name": "lister", "key": "token"})
        available("ToolsDiscovered")
        wait_until(lambda: tool_names(namespace), "the Tools")
        config = wait_for_config(namespace, lambda config: "identity" in config["servers"]["notes"])
        assert token.access not in json.dumps(config)
        remote.authority.revoke(token.login)
        assert "listingTokenRef" in available("ToolListingFailed")["message"]

        apply()
        available("PerUserCredentials")
        remote.url, remote.fallback.status_code = "", 503
        assert available("ClientCreationFailed")["status"] == "False"

        remote.url = remote.resource["resource"]
        remote.challenges = ["DPoP"]
        available("DPoPNotSupported")
        wait_for_config(namespace, lambda c: "DPoP" in c["servers"]["notes"].get("withheld", ""))
