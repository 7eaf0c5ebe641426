"""Writes an entry as an MCPServer, with whatever may be a credential in a Secret."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from urllib.parse import urlsplit

from pillion_cli.files.clients.entry import Entry, EntryError, Login, Process, Remote
from pillion_cli.files.clients.fields import quoted
from pillion_cli.files.clients.launchers import Package
from pillion_core import headers
from pillion_core.conventions import API_VERSION
from pillion_core.server_list import is_http_url
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import Json
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts import run

_TELLING = re.compile(r"key|token|secret|pass|pwd|auth|cred|bearer|header|cookie|dsn|\bpat\b", re.I)
_NAMED_VALUE = re.compile(r"(?<![-\w.])([-\w.]++)[\"']?\s*+[=:\s]\s*+\S")


def looks_private(word: str, previous: str, private: Collection[str]) -> bool:
    """Whether an argument or a URL may hold a credential. A wrong yes only costs readability."""
    return (
        any(value in word for value in private if value)
        or (previous.startswith("-") and not word.startswith("--") and _tells(previous))
        or previous in ("-k", "-p", "-t")
        or any(_tells(name) for name in _NAMED_VALUE.findall(word))
        # These two mark a URL's user and its query.
        or not {"@", "?"}.isdisjoint(word.partition("://")[2])
        or any(
            re.search(r"\d", part) or not (part.islower() or part.istitle())
            for part in re.findall(r"[A-Za-z0-9]{16,}", word)
        )
        or re.search(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}|\b(sk|xox\w|gh\w)[-_]", word) is not None
    )


def write(name: str, entry: Entry, package: Package | None, private: Collection[str]) -> list[Json]:
    """The Secrets, and then the MCPServer. A process with no package becomes a bare command."""
    secret = _Secret(f"{name}-imported")
    spec: Json = {"description": entry.description} if entry.description else {}
    extensions: Json = {}
    others = []
    if isinstance(server := entry.server, Process):
        extensions["run"] = _run(server, package, secret, private)
    else:
        spec |= _address(server, secret, private)
        if login := server.login or _implied_login(server, secret):
            spec["authorization"] = {"tokenSecretRef": {"name": f"{name}-oauth"}}
            extensions["oauth"] = _oauth(login)
            others += _client(f"{name}-oauth", login)
    for key, seconds in ("timeout", entry.start_seconds), ("toolCallTimeout", entry.call_seconds):
        if seconds:
            spec[key] = f"{max(seconds, 0.001):.3f}".rstrip("0").rstrip(".") + "s"
    extensions["tools"] = {} if entry.allow is None else {"allow": list(entry.allow)}
    extensions["tools"] |= {"deny": list(dict.fromkeys(entry.deny))} if entry.deny else {}
    if used := {key: value for key, value in extensions.items() if value}:
        spec["pillion"] = used
    body = {
        "apiVersion": API_VERSION,
        "kind": "MCPServer",
        "metadata": {"name": name},
        "spec": spec,
    }
    try:
        MCPServer.parse(body)
    except InvalidError as error:
        raise EntryError(f"it gives an MCPServer that is not valid: {error}") from None
    return [*([_secret(secret.name, secret.data)] if secret.data else []), *others, body]


class _Secret:
    """Collects one server's private values."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.data: dict[str, str] = {}

    def keep(self, key: str, value: str) -> Json:
        """Stores the value, and returns the reference to write in its place."""
        key = re.sub(r"[^-\w]", "_", key, flags=re.ASCII)
        while key in self.data:
            key += "_"
        self.data[key] = value
        return {"valueFrom": {"secretKeyRef": {"name": self.name, "key": key}}}


def _tells(name: str) -> bool:
    return _TELLING.search(name) is not None


def _secret(name: str, data: dict[str, str], **metadata: Json) -> Json:
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, **metadata}}
    return head | {"stringData": data}


def _run(
    process: Process, package: Package | None, secret: _Secret, private: Collection[str]
) -> Json:
    env = dict((package or process).env)
    for name in env:
        if not re.fullmatch(run.VARIABLE_PATTERN, name):
            raise EntryError(f"{quoted(name)} cannot be a variable's name; correct it")
    if package is None:
        written: Json = {"command": [run.literal(process.words[0])]}
        written["args"] = _words(process.words[1:], env, private)
    else:
        written = {package.kind: package.name, "command": _words(package.command, env, private)}
        written["args"] = _words(package.args, env, private)
        written["resources"] = package.limits and {"limits": package.limits}
    # A name does not tell whether its value is a credential, so every value is kept as one.
    written["env"] = [{"name": name, **secret.keep(name, value)} for name, value in env.items()]
    return {key: value for key, value in written.items() if value}


def _words(words: Sequence[str], env: dict[str, str], private: Collection[str]) -> list[str]:
    """The words to write. A private one is added to `env`, and referred to."""
    written = []
    for number, (previous, word) in enumerate(pairwise(("", *words)), 1):
        if not looks_private(word, previous, private):
            written.append(run.literal(word))
            continue
        name = f"ARGUMENT_{number}"
        while name in env:
            name += "_"
        env[name] = word
        written.append(f"$({name})")
    return written


def _address(remote: Remote, secret: _Secret, private: Collection[str]) -> Json:
    if not is_http_url(remote.url):
        raise EntryError("its URL must be a full one, such as https://mcp.example.com/mcp")
    parts = urlsplit(remote.url)
    hidden = looks_private(remote.url, "", private)
    spec: Json = {"address": secret.keep("url", remote.url) if hidden else {"value": remote.url}}
    # The proxy tries the other transport too, so a wrong guess only costs one request.
    if remote.sse or (remote.sse is None and parts.path.rstrip("/").endswith("/sse")):
        spec["transport"] = "sse"
    if written := list(_headers(remote.headers, secret)):
        spec["headers"] = written
    return spec


def _headers(given: dict[str, str], secret: _Secret) -> Iterable[Json]:
    for name, value in headers.merge(given).items():
        if problem := headers.problem(name, value.strip()):
            # A name that is not valid may be a whole "Name: value".
            raise EntryError(f"header {quoted(re.split('[: ]', name)[0])}: {problem}")
        if not headers.is_framing(name):
            yield {"name": name, "value": secret.keep(name, value.strip())}


def _implied_login(remote: Remote, secret: _Secret) -> Login | None:
    """Clients log in when a server asks them to, so an entry with no credential may need that."""
    return Login() if not secret.data and remote.url.lower().startswith("https:") else None


def _oauth(login: Login) -> Json:
    oauth: Json = {"scopes": list(login.scopes)} if login.scopes else {}
    return oauth if login.send_resource else oauth | {"sendResource": False}


def _client(name: str, login: Login) -> list[Json]:
    if not login.client_id:
        return []
    data = {"client_id": login.client_id, "client_secret": login.client_secret}
    given = {key: value for key, value in data.items() if value}
    return [_secret(name, given, labels={"pillion.dev/token-secret": "true"})]
