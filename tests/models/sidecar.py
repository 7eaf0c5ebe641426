"""A real sidecar whose config is rendered from manifests."""

import json

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from pillion_core import config
from tests.controller.render.files import render
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


class Sidecar(Proxy):
    def __init__(self, bodies, *arguments, **options):
        super().__init__(None, *arguments, **options)
        self.http = httpx2.Client(timeout=30)
        self.write_text(config.dumps(render(*bodies).config).decode())

    def apply(self, bodies):
        rendered = render(*bodies).config
        self.write_text(config.dumps(rendered).decode())
        wait_until(lambda: self.get("/status").json()["config"]["revision"] == rendered.revision)

    def get(self, path):
        return self.http.get(self.url + path)

    def post(self, path, body, **options):
        content = body if isinstance(body, bytes) else json.dumps(body)
        return self.http.post(self.url + path, content=content, **options)

    def count(self, name, **labels):
        """The sum of the samples of `pillion_proxy_model_NAME_total` that have these labels."""
        text = self.http.get(f"{self.admin_url}/metrics").text
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == f"pillion_proxy_model_{name}_total"
            and labels.items() <= sample.labels.items()
        )

    def __exit__(self, *details):
        self.http.close()
        output = self.output
        super().__exit__(*details)
        assert '"exception"' not in output
