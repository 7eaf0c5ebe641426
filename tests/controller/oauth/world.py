"""The OAuth code of a controller, on objects in memory, turned by hand.

This is for what takes exact timing or many cases. tests/apiserver runs the real process.
"""

import asyncio
import base64
import copy
import itertools
import json
import secrets
import time
from urllib.parse import parse_qsl, urlsplit

import httpx2
import jsonpatch
from fastapi import FastAPI

from pillion_controller.machinery.live import resolve_now
from pillion_controller.oauth.authorizer import Authorizer
from pillion_controller.oauth.login_api.router import router
from pillion_controller.probing.hooks import Context
from pillion_controller.tokens.secret import LABEL
from pillion_core.client.probe import probe
from pillion_core.server_errors import ServerError
from pillion_kube.client.api import Conflict, KubeError
from pillion_kube.login import proof, routes
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.kinds import MCP_SERVER, SECRET, key_of
from pillion_kube.resources.mcpserver import MCPServer

NAMESPACE = "team"
TOKENS = {"tokenSecretRef": {"name": "tokens"}}


class MemoryKube:
    def __init__(self):
        self.objects = {}
        # Called with each Secret that was just written. What it raises is a lost answer.
        self.after_write = lambda body: None
        self.is_down = False
        self._versions = itertools.count(1)

    def put(self, kind, body):
        body = copy.deepcopy(body)
        body["metadata"]["resourceVersion"] = str(next(self._versions))
        self.objects[kind, *key_of(body)] = body
        return copy.deepcopy(body)

    async def get(self, kind, namespace, name):
        await asyncio.sleep(0)
        if self.is_down:
            raise KubeError("no answer from the API server")
        return copy.deepcopy(self.objects.get((kind, namespace, name)))

    async def replace(self, kind, body):
        await asyncio.sleep(0)
        stored = self.objects.get((kind, *key_of(body)), {"metadata": {}})
        if stored["metadata"].get("resourceVersion") != body["metadata"].get("resourceVersion"):
            raise Conflict("it has changed", 409)
        written = self.put(kind, body)
        self.after_write(written)
        return written

    create = replace

    async def patch(self, kind, namespace, name, patch):
        await asyncio.sleep(0)
        body = self.objects[kind, namespace, name]
        if isinstance(patch, dict):
            merged = body["metadata"]["annotations"] | patch["metadata"]["annotations"]
            body["metadata"]["annotations"] = {key: text for key, text in merged.items() if text}
            return self.put(kind, body)
        try:
            return self.put(kind, jsonpatch.apply_patch(body, patch))
        except jsonpatch.JsonPatchException:
            raise KubeError("the patch does not apply", 422) from None

    async def delete(self, kind, namespace, name, resource_version=None):
        del self.objects[kind, namespace, name]


class World:
    def __init__(self, kube=None, **settings):
        """A second World on the same `kube` is another controller."""
        self.kube = kube or MemoryKube()
        self.events, self.reprobes = [], []
        self.context = Context(
            self.kube,
            lambda server, reason, message, warning: self.events.append(reason),
            self.reprobes.append,
            **{"allow_loopback": True, **settings},
        )
        self.authorizer = Authorizer(self.context)
        app = FastAPI()
        app.include_router(router(self.context))
        self.api = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://api")

    def apply(self, url, name="notes", authorization=TOKENS, oauth=None, ca=None, **spec):
        before = self.kube.objects.get((MCP_SERVER, NAMESPACE, name), {})
        extensions = {"oauth": oauth}
        if ca:
            self.put_secret("ca", pem=ca)
            extensions["tls"] = {"ca": {"secretKeyRef": {"name": "ca", "key": "pem"}}}
        spec = {"address": {"value": url}, "authorization": authorization, **spec}
        metadata = {"name": name, "namespace": NAMESPACE, "uid": f"uid-{name}", "annotations": {}}
        body = {"metadata": metadata, **before, "spec": {**spec, "pillion": extensions}}
        self.kube.put(MCP_SERVER, body)

    def body(self, name="notes"):
        return self.kube.objects[MCP_SERVER, NAMESPACE, name]

    def put_secret(self, name="tokens", labels=None, **values):
        """Sets keys, as `kubectl apply` would. A new Secret is labelled as the controller's."""
        labels = {LABEL: "true"} if labels is None else labels
        new = {"metadata": {"name": name, "namespace": NAMESPACE, "labels": labels}}
        body = self.kube.objects.get((SECRET, NAMESPACE, name), new)
        data = {key: base64.b64encode(text.encode()).decode() for key, text in values.items()}
        self.kube.put(SECRET, {**body, "data": body.get("data", {}) | data})

    def secret(self, name="tokens"):
        body = self.kube.objects.get((SECRET, NAMESPACE, name))
        return body and {key: base64.b64decode(text).decode() for key, text in body["data"].items()}

    @property
    def record(self):
        return json.loads(self.secret()["access_token.pillion"])

    def make_due(self):
        """Makes the access token ten hours old, with a minute left."""
        record = self.record
        record["grant"]["issuedAt"] = time.time() - 36_000
        stored = {"access_token.pillion": json.dumps(record)}
        self.put_secret(expires_at=timestamp(time.time() + 60), **stored)

    def expire(self):
        self.put_secret(expires_at=timestamp(1))

    async def restarted(self):
        """A new controller, which has no backoff to wait out and has done what was due."""
        successor = World(self.kube)
        await successor.maintain()
        return successor

    async def resolve(self, name="notes"):
        server = MCPServer.parse(self.body(name))
        return server, await resolve_now(self.kube, server)

    async def bearer(self, name="notes"):
        """What sidecars would be given."""
        return (await self.resolve(name))[1].bearer

    async def maintain(self, name="notes"):
        return await self.authorizer.maintain(*await self.resolve(name))

    async def probe(self, name="notes"):
        """Probes until there is a verdict, and writes that to the status."""
        for _ in range(3):
            server, target = await self.resolve(name)
            error = None
            try:
                await probe(target, self.context.guard)
            except ServerError as failure:
                error = failure
            verdict = await self.authorizer.assess(server, target, error)
            if verdict:
                status = verdict.authorization and verdict.authorization.to_json()
                self.body(name)["status"] = {"authorization": status}
                return verdict
        raise AssertionError("the probes never end")

    def prove(self, action, name="notes"):
        value, metadata = secrets.token_hex(), self.body(name)["metadata"]
        metadata["annotations"][proof.ANNOTATION] = proof.digest(metadata["uid"], action, value)
        return {proof.HEADER: value}

    async def post(self, verb, headers, name="notes", **body):
        path = f"{routes.action(name, verb)}?namespace={NAMESPACE}"
        return await self.api.post(path, json=body, headers=headers)

    async def start(self, name="notes", **body):
        return await self.post("start", self.prove("login", name), name, **body)

    async def logout(self, **body):
        return await self.post("logout", self.prove("logout"), **body)

    async def status(self, started):
        query = {"namespace": NAMESPACE, "auth_id": started.json()["auth_id"]}
        return (await self.api.get(routes.action("notes", "status"), params=query)).json()

    async def callback(self, answer):
        return await self.api.get(routes.CALLBACK, params=answer)

    async def login(self, name="notes", **body):
        page = await self.callback(await consent(await self.start(name, **body)))
        assert page.status_code == 200, page.text


async def consent(started):
    """Plays the browser as far as the provider's redirect, and returns that redirect's query."""
    assert started.status_code == 200, started.text
    async with httpx2.AsyncClient(verify=False) as browser:
        response = await browser.get(started.json()["authorization_url"])
    assert response.is_redirect, response.text
    return query_of(response.headers["Location"])


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))
