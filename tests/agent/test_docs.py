"""The agent's pages name exactly the variables and metrics that it has."""

import re

from pillion_runtime.agent import metrics, settings, task
from tests.support.processes import ROOT

PAGE = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("agent", "executors", "queue"))


def test_the_variables():
    read = set()

    class Recording(dict):
        def get(self, name, default=None):
            read.add(name)
            return super().get(name, default)

    given = dict.fromkeys(["AGENT_MODEL", "AGENT_SYSTEM_PROMPT", "TASK_QUEUE_URL"], "x")
    for provider in settings.PROVIDERS:
        own = {"AGENT_PROVIDER": provider, f"{provider.upper()}_API_KEY": "x"}
        settings.for_worker(Recording(given | own))
    named = set(re.findall(r"`([A-Z]+_[A-Z_]+)`", PAGE))
    # The TLS library reads the first, and the command line the second.
    assert named - {"SSL_CERT_FILE", "PILLION_USER"} == read - {"KUBERNETES_SERVICE_HOST"}


def test_the_metrics():
    defined = [value for name, value in vars(metrics).items() if name.isupper()]
    assert set(re.findall(r"`(pillion_agent_\w+?)(?:_total)?`", PAGE)) == {
        family.name for metric in defined for family in metric.describe()
    }


def test_the_overrides_example():
    (example,) = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)
    parsed = task.parse({b"prompt": b"x", b"overrides": example.encode()})
    assert parsed.overrides == {"github": {"Authorization": "Bearer ..."}}
