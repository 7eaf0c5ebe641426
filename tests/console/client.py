"""A console's routes, used as its page uses them."""

import contextlib
import json

import httpx2

from pillion_cli.cluster.access import Cluster
from pillion_cli.console import server
from pillion_cli.console.cluster.source import open_cluster
from tests.support.waiting import wait_until


class Client(httpx2.Client):
    """Paths are relative to `api/`. `received` has every answer's headers and body."""

    def __init__(self, url):
        self.url, self.received = url, ""
        super().__init__(base_url=f"{url}api/", trust_env=False, verify=False, timeout=60)

    def read(self, path, status=200):
        return self._checked(self.get(path), status)

    def act(self, path, status=200, **body):
        return self._checked(self.post(path, json=body), status)

    def section(self, name, test=bool):
        """A live section, once it has loaded and passes `test`."""

        def passing():
            found = self.read("overview")[name]
            return found is not None and test(found) and [found]

        return wait_until(passing, f"the section {name}", interval=0.1)[0]

    @contextlib.contextmanager
    def live(self):
        with self.stream("GET", "live") as response:
            lines = (line for line in response.iter_lines() if line)
            yield (json.loads(line.removeprefix("data: ")) for line in lines)

    def _checked(self, response, status):
        assert response.status_code == status, response.text
        self.received += f"{response.headers}{response.text}"
        return response.json()


@contextlib.contextmanager
def on_cluster(namespace, kubeconfig=None):
    """A console in this process, for one namespace or, with None, for all."""
    with (
        Cluster(namespace, kubeconfig=kubeconfig and str(kubeconfig)) as cluster,
        open_cluster(cluster, namespace) as source,
        server.serving(source) as console,
        Client(console.url) as client,
    ):
        yield client
