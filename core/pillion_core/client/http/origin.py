"""HTTP to one server. Its credentials go to the configured origin and nowhere else."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from yarl import URL

from pillion_core import credentials, server_list
from pillion_core import headers as header_rules
from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.cookies import Cookies
from pillion_core.client.http.dialing import basic_login
from pillion_core.client.http.network import Network
from pillion_core.client.http.response import Response
from pillion_core.config import ServerConfig
from pillion_core.mcp.redaction import Redactor
from pillion_core.memory import Allowance
from pillion_core.server_errors import HttpStatus, NotRun, OutcomeUnknown, ServerError, Unauthorized
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_core.client.http.dpop import ProvingClient

MAX_REDIRECTS = 5


class Origin:
    """Owns a server's URL and credentials, and the redactors that keep them out of its answers.

    With `is_shared`, the credentials are also kept out of what the same host tells other origins
    of this network. A run's own credentials are too many for that.
    """

    def __init__(
        self,
        network: Network,
        server: ServerConfig,
        headers: Mapping[str, str],
        *,
        is_shared: bool = False,
    ) -> None:
        if not server_list.is_http_url(server.url):
            raise NotRun("its address is not an http:// or https:// URL")
        try:
            url = URL(server.url).with_fragment(None)
            self.url = url.with_user(None)
        except ValueError:
            raise NotRun("its address is not a valid URL") from None
        self.network = network
        self.server = server
        self.redactors = [network.redactors[url.host, url.port]]
        if not is_shared:
            self.redactors.append(Redactor())
        self._basic = {"Authorization": login} if (login := basic_login(url)) else {}
        self.use_headers(headers)
        self._client = _client(network, server, self.url)
        self._usual_redirect: URL | None = None

    def use_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if problem := header_rules.problem(name, value):
                raise NotRun(f"header {visible(name, limit=80)}: {problem}")
        own = {name: value for name, value in headers.items() if not header_rules.is_framing(name)}
        self._headers = header_rules.merge({"Accept-Encoding": "gzip"}, self._basic, own)
        self._cookie_header = next((name for name in own if name.lower() == "cookie"), "Cookie")
        self.redactors[-1].learn(self.server.name, credentials.secrets(self.server, self._headers))

    def allowance(self) -> Allowance:
        return Allowance(self.network.budget)

    def resolve(self, base: URL, reference: str, what: str) -> URL:
        """A URL that the server chose, provided that it stays within the server's origin."""
        try:
            url = base.join(URL(reference))
            if (url.scheme, url.host, url.port) == (self.url.scheme, self.url.host, self.url.port):
                return url.with_user(None)
            shown = str(url.with_user(None).with_query(None).with_fragment(None))
        except ValueError:
            raise ServerError(f"{what} is not a valid URL") from None
        values = (value.split()[-1] for value in self._headers.values() if len(value.strip()) > 4)
        echoes = any(value in shown for value in values) or self._redacted(shown) != shown
        where = "" if self.server.secret_url or echoes else f", {visible(shown, limit=200)}"
        raise ServerError(
            f"{what} leads to another origin{where}, and credentials are not sent there; "
            "if that is the right place, make it the server's address"
        )

    async def send(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        url: URL | None = None,
        cookies: Cookies | None = None,
        before_call: Callable[[], None] | None = None,
    ) -> Response:
        """Returns once the response's headers have arrived. The caller releases it.

        `before_call` marks a request that may act. It runs just before each sending.
        """
        url = url or self.url
        for _ in range(MAX_REDIRECTS + 1):
            sent = {**headers, **self._headers}
            if cookies and cookies.held:
                name = self._cookie_header
                if value := cookies.header(sent.get(name, "")):
                    sent[name] = value
            response = await self._client.send(method, url, sent, body, before_call)
            if cookies and (given := response.every("Set-Cookie")):
                cookies.take(given)
            if response.status not in (301, 302, 307, 308) or not response.header("Location"):
                return response
            with response:
                url = self._redirect(response, may_act=before_call is not None)
        raise ServerError(f"it redirected more than {MAX_REDIRECTS} times")

    def status_error(self, response: Response) -> HttpStatus:
        return (Unauthorized if response.status == 401 else HttpStatus)(
            response.status,
            retry_after=response.header("Retry-After"),
            challenges=[*map(self._redacted, response.every("WWW-Authenticate"))],
        )

    def _redirect(self, response: Response, *, may_act: bool) -> URL:
        target = self.resolve(response.url, response.header("Location") or "", "its redirect")
        # Keep a redirect that only changes a trailing slash, so later calls skip it.
        adds_slash = target != self.url and str(target).rstrip("/") == str(self.url).rstrip("/")
        if response.url == self.url and adds_slash:
            self.url = target
        if response.status == 302 and not may_act:
            self._usual_redirect = target
        elif response.status == 302 and target != self._usual_redirect:
            # Web frameworks also answer 302 after they have acted on a POST.
            raise OutcomeUnknown("it answered the call with HTTP 302, unlike other requests")
        return target

    def _redacted(self, text: str) -> str:
        for redactor in self.redactors:
            text = redactor.text(text)
        return text


def _client(network: Network, server: ServerConfig, url: URL) -> "HttpClient | ProvingClient":
    client = HttpClient(network, server, url)
    if server.dpop_key is None:
        return client
    from pillion_core.client.http.dpop import ProvingClient

    return ProvingClient(client, server.dpop_key)
