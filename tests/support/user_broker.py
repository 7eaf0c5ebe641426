"""A scripted broker for users, which signs nothing. The real one is in tests/cluster."""

import contextlib
import itertools
import secrets
import ssl
import tempfile
from collections import defaultdict
from pathlib import Path

import msgspec
from aiohttp import web

from pillion_core import conventions, user_api
from pillion_core.broker_api import CA_KEY
from tests.support.kube.certificates import Authority
from tests.support.processes import free_port

ISSUER = "https://issuer.test"


def refusal(status, code, message):
    return web.json_response({"code": code, "message": message}, status=status)


class UserBroker:
    """It runs in the caller's event loop. A user who is logged in is so at every server."""

    def __init__(self, token_length=0):
        self._port, self._folder = free_port(), tempfile.TemporaryDirectory()
        self._token_length, self._numbers = token_length, itertools.count(1)
        self._verdicts, self._logins = {}, {}
        self.url = f"https://127.0.0.1:{self._port}"
        self.token_file = Path(self._folder.name, "token")
        self.flag = f"--broker-token={self.token_file}"
        self.env = {conventions.BROKER_URL_VARIABLE: self.url}
        self.token_seconds = 3600
        # By the last part of the path: the bodies received, and an async step that may answer.
        self.got = defaultdict(list)
        self.always = {}

    @contextlib.asynccontextmanager
    async def running(self):
        with self._folder as folder:
            self._authority, tls = Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.token_file.write_text("the-pods-token")
            Path(folder, "pair").write_text("".join(self._authority.issue("CN=b", ["127.0.0.1"])))
            tls.load_cert_chain(Path(folder, "pair"))
            runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", self._port, ssl_context=tls).start()
            try:
                yield self
            finally:
                await runner.cleanup()

    def be_trusted_beside(self, config):
        config.with_name(CA_KEY).write_text(self._authority.certificate)

    def jwt(self, subject, seconds=3600, issuer=ISSUER, length=32, **claims):
        text = f"head.{secrets.token_hex(length // 2)}.signature"
        claims = {"iss": issuer, "sub": subject, **claims}
        self._verdicts[text] = user_api.Verified(issuer, subject, claims, seconds)
        return text

    def log_in(self, *subjects):
        self._logins |= {subject: next(self._numbers) for subject in subjects}

    def log_out(self, subject):
        del self._logins[subject]

    def link(self, subject, server="one"):
        return f"https://login.test/{server}/{subject}"

    async def _handle(self, request):
        step, body = request.path.rpartition("/")[2], await request.json()
        self.got[step].append(body)
        if step in self.always and (answer := await self.always[step](body)) is not None:
            return answer
        if step == "check":
            stale = [each for each in body["stamps"] if each != self._stamp(each.partition(" ")[0])]
            return web.json_response({"stamps": stale})
        if (user := self._verdicts.get(body["jwt"])) is None:
            return refusal(403, "bad-user", "its signature is wrong")
        answer = user if step == "verify" else self._token(user.subject, body["server"])
        return web.Response(body=msgspec.json.encode(answer))

    def _stamp(self, subject):
        return f"{subject} {self._logins.get(subject)}"

    def _token(self, subject, server):
        stamp = self._stamp(subject)
        if subject not in self._logins:
            return user_api.Token(600, login_url=self.link(subject, server), stamp=stamp)
        token = f"token.{subject}.{next(self._numbers)}.{secrets.token_urlsafe(self._token_length)}"
        return user_api.Token(self.token_seconds, token, stamp=stamp)
