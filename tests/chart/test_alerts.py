"""An alert on a metric that nothing exports would never fire."""

import re
import subprocess
import sys

import httpx2

from tests.support.kube.helm import template
from tests.support.proxy import Proxy

CONTROL_PLANE = """
import prometheus_client
import pillion_controller.machinery.metrics, pillion_controller.oauth.keeper
import pillion_controller.probing.reviewer, pillion_webhook.serving.metrics as webhook
import pillion_controller.broker.metrics as broker

for registry in (prometheus_client.REGISTRY, webhook.REGISTRY, broker.REGISTRY):
    print(prometheus_client.generate_latest(registry).decode())
"""


def test_every_alert_reads_a_metric_that_is_exported():
    objects = template({"monitoring": {"alerts": True}, "broker": {"enabled": True}})
    [groups] = (item["spec"]["groups"] for item in objects if item["kind"] == "PrometheusRule")
    assert [group["name"] for group in groups] == ["pillion", "pillion-broker"]
    rules = [rule for group in groups for rule in group["rules"]]
    page = subprocess.check_output([sys.executable, "-c", CONTROL_PLANE], text=True)
    with Proxy([]) as proxy:
        page += httpx2.get(f"{proxy.admin_url}/metrics").text
    exported = set(re.findall(r"^# TYPE (\w+)", page, re.M))
    assert rules
    for rule in rules:
        used = set(re.findall(r"\b(?:pillion|ark)_\w+", rule["expr"]))
        assert used and used <= exported, rule["alert"]
