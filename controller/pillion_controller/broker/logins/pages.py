"""The three pages that a user's browser passes through, on a port that serves nothing else.

    GET /login/LINK   Sends the browser to the user's issuer.
    GET /signed-in    If it is back as the link's user, sends it to the server's provider.
    GET /callback     Stores the tokens.

Each step leaves a sealed cookie that the next one demands. So the browser that signed in is the one
that finishes the login, and a URL that is passed to someone else is of no use to either of them.
"""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import parse_qs, urlsplit

import msgspec
from fastapi import FastAPI, Request, Response

from pillion_controller.broker import metrics
from pillion_controller.broker.issuers.trusted import Issuers
from pillion_controller.broker.logins import record, sign_in, starting
from pillion_controller.broker.logins.links import LINK_PATH, Link, Links
from pillion_controller.broker.logins.sign_in import SignIn
from pillion_controller.broker.logins.store import Records
from pillion_controller.broker.rates import Rates
from pillion_controller.broker.servers import Server, Servers
from pillion_controller.oauth import errors
from pillion_controller.oauth.errors import ApiError
from pillion_controller.oauth.login_api import login
from pillion_controller.tokens.record import fingerprint
from pillion_core import log
from pillion_core.errors import PillionError
from pillion_kube.client.api import KubeError
from pillion_kube.login import page
from pillion_kube.resources.tool_approval import UserName

SIGNED_IN_PATH = "/signed-in"
CALLBACK_PATH = "/callback"
# For each user and server, at each replica.
STEPS_PER_MINUTE = 30
# Set when someone signed in as the wrong user, whom the issuer would otherwise sign in again.
_WRONG_USER = "wrong-user"
_NEW_LINK = "ask the agent again for a new link"
_OTHER_BROWSER = (
    "this login was started in another browser, has expired, or was finished already; "
    "open your own link, in a browser that allows cookies"
)

Step = Callable[[Request], Awaitable[Response]]


class Consent(msgspec.Struct, frozen=True, array_like=True):
    """The cookie of a browser that has signed in as the link's user, and is at the provider."""

    link: Link
    state: str


_Kept = TypeVar("_Kept", SignIn, Consent)


class Pages:
    """The application that browsers reach."""

    def __init__(self, issuers: Issuers, servers: Servers, records: Records, links: Links) -> None:
        self._issuers, self._servers, self._records, self._links = issuers, servers, records, links
        self._rates = Rates(STEPS_PER_MINUTE / 60, STEPS_PER_MINUTE)
        self._is_secure = links.base_url.startswith("https:")
        self.application = FastAPI(openapi_url=None, redirect_slashes=False)
        root = urlsplit(links.base_url).path
        self._add(f"{root}{LINK_PATH}/{{link}}", self._open)
        self._add(root + SIGNED_IN_PATH, self._signed_in)
        self._add(root + CALLBACK_PATH, self._callback)
        # A load balancer checks this path unless it is told otherwise.
        self._add("/", _front)

    async def _open(self, request: Request) -> Response:
        if (link := self._links.unseal(request.path_params["link"], Link)) is None:
            raise ApiError(400, f"this link has expired or is not whole; {_NEW_LINK}")
        self._server(link)
        pending, asks_again = SignIn.of(link), self._cookie(_WRONG_USER) in request.cookies
        back = self._links.base_url + SIGNED_IN_PATH
        url = await sign_in.start(self._issuers.find(link.issuer), pending, back, asks_again)
        return self._redirect(url, pending)

    async def _signed_in(self, request: Request) -> Response:
        pending = self._kept(request, SignIn)
        link, base = pending.link, self._links.base_url
        server, issuer = self._admit(link), self._issuers.find(link.issuer)
        user = await sign_in.finish(issuer, pending, base + SIGNED_IN_PATH, request.query_params)
        if user.subject != link.subject:
            metrics.LOGINS.labels("wrong-user").inc()
            log.warning("another user opened a login link", **_about(link), opened_by=user.subject)
            response = _page(
                403,
                "This link is someone else's",
                f"You are signed in as {user.name.display}, so nobody was logged in.",
                "If the link is for another account of yours, open it again and sign in with that.",
            )
            self._set(response, _WRONG_USER, "1")
            return response
        url = await starting.start(self._records, server, user.name, base + CALLBACK_PATH)
        [state] = parse_qs(urlsplit(url).query)["state"]
        response = self._redirect(url, Consent(link, state))
        for used in (fingerprint(pending.state), _WRONG_USER):
            self._set(response, used, "")
        return response

    async def _callback(self, request: Request) -> Response:
        consent = self._kept(request, Consent)
        server = self._admit(consent.link)
        account = self._records.account(server, _user(consent.link))
        await login.finish(account, consent.state, request.query_params.multi_items())
        metrics.LOGINS.labels("success").inc()
        log.info("a user logged in", **_about(consent.link))
        done = f"Agents can now use {server.target.source} as you. You can close this page."
        response = _page(200, "Logged in", done)
        self._set(response, fingerprint(consent.state), "")
        return response

    def _server(self, link: Link) -> Server:
        server = self._servers.get(link.server)
        if server and (server.server.metadata.uid, server.options.mode) == (
            link.server_uid,
            "perUser",
        ):
            return server
        raise ApiError(404, f"the server of this link is gone or has changed; {_NEW_LINK}")

    def _admit(self, link: Link) -> Server:
        """For the steps that cost requests to an issuer or a provider."""
        server = self._server(link)
        if not self._rates.take(record.name(server.server, _user(link)), time.monotonic()):
            raise ApiError(429, "this login has been tried too often; wait a minute")
        return server

    def _kept(self, request: Request, kind: type[_Kept]) -> _Kept:
        state = request.query_params.get("state", "")
        kept = self._links.unseal(request.cookies.get(self._cookie(fingerprint(state)), ""), kind)
        if kept is None or kept.state != state:
            raise ApiError(400, _OTHER_BROWSER)
        return kept

    def _redirect(self, url: str, kept: SignIn | Consent) -> Response:
        response = Response(b"", 303, page.HEADERS | {"Location": url})
        # The name comes from the state, so that logins in two tabs do not disturb each other.
        self._set(response, fingerprint(kept.state), self._links.seal(kept, login.FLOW_SECONDS))
        return response

    def _cookie(self, name: str) -> str:
        # With this prefix, browsers let no other host of the domain set the cookie.
        return f"{'__Host-' * self._is_secure}pillion-{name}"

    def _set(self, response: Response, name: str, value: str) -> None:
        """An empty value removes the cookie."""
        age = login.FLOW_SECONDS if value else 0
        response.set_cookie(self._cookie(name), value, age, secure=self._is_secure, httponly=True)

    def _add(self, path: str, step: Step) -> None:
        async def respond(request: Request) -> Response:
            try:
                return await step(request)
            except KubeError as error:
                log.warning("the API server failed a user's login", error=str(error))
                return _failed(503, "the broker cannot store the login now; try again")
            except PillionError as error:
                # Anyone can cause this kind, and must not be able to fill the log.
                own = error.status if isinstance(error, ApiError) and error.status < 500 else None
                (log.debug if own else log.warning)("a login failed", error=str(error))
                said = error.description if isinstance(error, errors.Refused) else ""
                # Many a gateway puts its own page in the place of a 502.
                return _failed(own or 400, str(error), said and f"The provider says: {said}")
            except Exception as error:
                log.bug("a login failed", error)
                return _failed(500, "internal error; see the broker's log")

        self.application.add_api_route(path, respond)


async def _front(request: Request) -> Response:
    return _page(200, "Pillion", "To log in to a server, open the link that your agent gave you.")


def _user(link: Link) -> UserName:
    return UserName(issuer=link.issuer, subject=link.subject)


def _about(link: Link) -> dict[str, str]:
    return {"server": "/".join(link.server), "issuer": link.issuer, "user": link.subject}


def _failed(status: int, cause: str, *more: str) -> Response:
    metrics.LOGINS.labels("failure").inc()
    return _page(status, "Login failed", cause, *more)


def _page(status: int, title: str, *paragraphs: str) -> Response:
    return Response(page.render(title, *paragraphs), status, page.HEADERS)
