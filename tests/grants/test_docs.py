"""The examples in docs/exchange.md are valid settings."""

import re

import yaml

from pillion_kube.resources.mcpserver import MCPServer
from tests.support.processes import ROOT


def test_each_flow_has_an_example_that_is_valid():
    page, flows = (ROOT / "docs/exchange.md").read_text(), []
    for body in map(yaml.safe_load, re.findall(r"^```yaml\n(.*?)^```", page, re.M | re.S)):
        if "oauth" in body:
            spec = {"address": {"value": "https://notes.test"}, "pillion": body}
            body = {"metadata": {"name": "notes"}, "spec": spec}
        if "spec" in body:
            oauth = MCPServer.parse(body).spec.pillion.oauth
            settings = oauth.exchange or oauth.workload
            flows.append(settings.flow if settings else oauth.mode)
    assert flows == ["tokenExchange", "onBehalfOf", "idJag", "workload", "clientAssertion"]
