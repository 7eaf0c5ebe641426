"""`pillion auth login` as a user runs it, with this process for a browser."""

import re

import httpx2

from tests.support.processes import PILLION, Process
from tests.support.waiting import wait_until


class Login(Process):
    def __init__(self, namespace, *flags, name="notes", env=None):
        command = ["auth", "login", name, "-n", namespace, "--no-open", "--callback-port=0"]
        super().__init__(*PILLION, *command, *flags, env=env)

    @property
    def url(self):
        def printed():
            has_ended = self.popen.poll() is not None
            found = re.search(r"^(https?://\S+)\n", self.output, re.MULTILINE)
            assert found or not has_ended, self.output
            return found

        return wait_until(printed, "the authorization URL")[1]

    def open(self, verify=True):
        """Follows the URL through the provider to the last page."""
        return httpx2.get(self.url, follow_redirects=True, verify=verify, timeout=90)

    def finish(self, verify=True):
        page = self.open(verify)
        assert "Logged in" in page.text, page.text
        assert self.popen.wait(90) == 0, self.output


def state(server):
    return server.get("status", {}).get("authorization", {}).get("state")
