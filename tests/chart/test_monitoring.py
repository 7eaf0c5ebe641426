"""The chart's alerts and dashboard, under promtool and a real Prometheus."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.support.kube.helm import template
from tests.support.person import Person
from tests.support.processes import ROOT, Process, free_port, require_tool
from tests.support.proxy import Proxy
from tests.support.scripted import Scripted, status
from tests.support.waiting import eventually

# Any other loader would read promtool's 0x30 as a number.
CASES = yaml.load(Path(__file__).with_name("alert_cases.yaml").read_text(), yaml.BaseLoader)
VARIABLES = {"$namespace": "team-a", "$server": ".*", "$__rate_interval": "1m", "$__range": "1h"}
CONTROL_PLANE = """
import prometheus_client
import pillion_controller.machinery.metrics, pillion_controller.oauth.keeper
import pillion_controller.probing.reviewer, pillion_webhook.serving.metrics as webhook
import pillion_controller.broker.metrics as broker

for registry in (prometheus_client.REGISTRY, webhook.REGISTRY, broker.REGISTRY):
    print(prometheus_client.generate_latest(registry).decode())
"""


@pytest.fixture(scope="module")
def chart():
    monitoring = {"alerts": True, "dashboard": True, "dashboardNamespace": "grafana"}
    objects = template({"monitoring": monitoring, "broker": {"enabled": True}})
    return {item["metadata"]["name"]: item for item in objects}


@pytest.fixture(scope="module")
def rules(chart):
    groups = chart["pillion-alerts"]["spec"]["groups"]
    assert [group["name"] for group in groups] == ["pillion", "pillion-broker"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"]}


@pytest.fixture(scope="module")
def dashboard(chart):
    return json.loads(chart["pillion-dashboard"]["data"]["pillion.json"])


@pytest.fixture
def rule_file(chart, tmp_path):
    return written(tmp_path / "rules.yaml", chart["pillion-alerts"]["spec"])


def written(path, value):
    path.write_text(yaml.safe_dump(value))
    return str(path)


def queries(dashboard):
    return [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]


def filled(query):
    return re.sub(r"\$\w+", lambda match: VARIABLES[match[0]], query)


def test_the_dashboard_goes_where_grafana_looks_and_only_when_asked_for(chart):
    metadata = chart["pillion-dashboard"]["metadata"]
    assert (metadata["namespace"], metadata["labels"]["grafana_dashboard"]) == ("grafana", "1")
    assert "pillion-dashboard" not in {item["metadata"]["name"] for item in template()}


def test_every_alert_is_documented(rules):
    page = (ROOT / "docs/monitoring.md").read_text()
    documented = dict(re.findall(r"^\| `(Pillion\w+)` \| (\w+) \|", page, re.M))
    assert documented == {name: rule["labels"]["severity"] for name, rule in rules.items()}


def test_every_alert_and_panel_reads_metrics_that_are_exported(rules, dashboard):
    page = subprocess.check_output([sys.executable, "-c", CONTROL_PLANE], text=True)
    with Proxy([]) as proxy:
        page += httpx2.get(f"{proxy.admin_url}/metrics").text
    exported = set(re.findall(r"^# TYPE (\w+)", page, re.M))
    exported |= {f"{name}_bucket" for name in re.findall(r"^# TYPE (\w+) histogram", page, re.M)}
    for query in [*(rule["expr"] for rule in rules.values()), *queries(dashboard)]:
        used = set(re.findall(r"\b(?:pillion|ark)_\w+", query))
        assert used and used <= exported, query


def test_each_alert_fires_for_its_fault_and_none_without_one(rules, rule_file, tmp_path):
    def unit_test(series, expected):
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "alert_rule_test": [
                {"eval_time": "30m", "alertname": name, "exp_alerts": alerts}
                for name, alerts in expected.items()
            ],
        }

    tests = [unit_test(CASES["healthy"], {name: [] for name in rules})]
    for name, rule in rules.items():
        case = CASES["firing"][name]
        known = {**case.get("labels", {}), "value": case.get("value")}
        summary = re.sub(
            r"{{ \$(?:labels\.)?(\w+).*?}}",
            lambda match, known=known: known[match[1]],
            rule["annotations"]["summary"],
        )
        labels = case.get("labels", {}) | rule["labels"]
        alert = {"exp_labels": labels, "exp_annotations": {"summary": summary}}
        tests.append(unit_test(case["series"], {name: [alert]}))
    suite = written(tmp_path / "suite.yaml", {"rule_files": [rule_file], "tests": tests})
    done = subprocess.run(
        [require_tool("promtool"), "test", "rules", suite], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def prometheus(proxy, rule_file, folder):
    """It scrapes the proxy, and adds the labels that the chart's PodMonitor does."""
    labels = {"namespace": "team-a", "pod": "triage-0"}
    target = {"targets": [proxy.admin_url.removeprefix("http://")], "labels": labels}
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [rule_file],
        "scrape_configs": [{"job_name": "proxy", "static_configs": [target]}],
    }
    port = free_port()
    return Process(
        require_tool("prometheus"),
        f"--config.file={written(folder / 'prometheus.yaml', config)}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--scrape.discovery-reload-interval=100ms",
        port=port,
    )


async def test_a_real_proxys_calls_fill_the_dashboard_and_raise_alerts(
    dashboard, rule_file, tmp_path
):
    server = await Scripted(tools=("echo", "drop")).start()
    server.always["tools/call"] = status(503, **{"Retry-After": "0"})
    gated = {"gates": [{"tools": ["drop"], "timeout": 0.01}]}
    entries = [server.entry(tools=gated), {"name": "two", "withheld": "it has no Secret"}]
    quick = {"ARK_MCP_TOOL_CALL_MAX_ATTEMPTS": "2"}
    panels = queries(dashboard)
    expected = {"PillionCallsFailing", "PillionCallsRefused", "PillionServerDownInPods"}
    with (
        Person() as person,
        Proxy(entries, person.flag, env=quick, **person.options) as proxy,
        prometheus(proxy, rule_file, tmp_path) as running,
    ):
        api = f"http://127.0.0.1:{running.port}/api/v1"
        async with httpx2.AsyncClient(timeout=30) as http:

            async def ask(path, **parameters):
                response = await http.get(f"{api}/{path}", params=parameters)
                assert response.status_code in (200, 503), response.text
                return response.is_success and response.json()["data"]

            async def has_data(query):
                found = await ask("query", query=filled(query))
                return bool(found and found["result"])

            async def shows_the_calls():
                names = ["one__drop", *["one__echo"] * 20, *["one__made-up"] * 30]
                url = f"{proxy.url}/mcp/tools/call"
                await asyncio.gather(*(http.post(url, json={"name": name}) for name in names))
                raised = await ask("alerts")
                if not raised or expected - {a["labels"]["alertname"] for a in raised["alerts"]}:
                    return False
                # The control plane is not running, so its queries only have to be valid.
                return all([await has_data(query) or "$namespace" not in query for query in panels])

            await eventually(shows_the_calls, "the alerts and each panel's data")
            for variable in dashboard["templating"]["list"][1:]:
                query, label = re.fullmatch(
                    r"label_values\((.+), (\w+)\)", variable["query"]
                ).groups()
                assert await ask(f"label/{label}/values", **{"match[]": filled(query)})
    await server.stop()
