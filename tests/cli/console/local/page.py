"""Uses a console's routes as its page does."""

import re

import httpx2

from tests.support.waiting import wait_until


def printed(process, pattern):
    def find():
        assert process.popen.poll() is None, process.output
        return re.search(pattern, process.output)

    return wait_until(find, pattern)[1]


class Page:
    def __init__(self, url, namespace):
        self.http = httpx2.Client(base_url=f"{url}api/", trust_env=False, timeout=60)
        self.namespace = namespace

    def get(self, path):
        response = self.http.get(path)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, path, **body):
        return self.http.post(path, json=body)

    def named(self, section):
        return {each["name"]: each for each in self.get("overview")[section]}

    def listed_servers(self):
        def settled():
            servers = self.named("servers")
            return all(each["health"] != "unknown" for each in servers.values()) and servers

        return wait_until(settled, "every server's first answer")

    def pod(self, name):
        """Its tools' names, and why each of the others is missing."""
        detail = self.get(f"pods/{self.namespace}/{name}")
        missing = {f"{each['server']}/{each['tool']}": each["reason"] for each in detail["missing"]}
        return {tool["name"] for tool in detail["tools"]}, missing

    def held(self):
        def pending():
            return [each for each in self.named("approvals").values() if each["phase"] == "Pending"]

        (call,) = wait_until(pending, "a held call")
        return call

    def decide(self, call, verdict, **more):
        body = {"uid": call["uid"], "verdict": verdict, **more}
        return self.post(f"approvals/{self.namespace}/{call['name']}", **body)

    def call_with(self, **fields):
        def find():
            return [each for each in self.get("calls")["calls"] if fields.items() <= each.items()]

        return wait_until(find, f"a call with {fields}")[0]

    def accept(self, server, change, **other):
        shown = {name: change[name] for name in ("tool", "approvedDigest", "digest")}
        return self.post(f"servers/{self.namespace}/{server}/changes", **shown | other)
