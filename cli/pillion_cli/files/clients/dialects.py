"""Where each client lists its servers, and what the keys of an entry mean.

One reader takes every client's keys, since people copy entries from one client to another. Only
`$NAME` and the unit of `timeout` depend on which client the file is for.
"""

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pillion_cli.files.clients import launchers
from pillion_cli.files.clients.entry import Entry, EntryError, Login, Process, Remote
from pillion_cli.files.clients.fields import Fields, as_text, folded, quoted
from pillion_cli.files.clients.variables import Filler, Surroundings

_URLS = ("url", "httpUrl", "serverUrl")
_GEMINI_KEYS = ("httpUrl", "includeTools", "excludeTools", "trust")
_CLINE_KEYS = ("autoApprove", "alwaysAllow", "transportType")
_SSE = {"": None, "stdio": None, "sse": True, "http": False, "streamablehttp": False}
_SHELLS = ("sh", "bash", "zsh", "dash")
# These only concern the client's own window: its prompts, icons and update checks.
_HARMLESS = "autoApprove alwaysAllow trust name title icon gallery version dev required comment"
_RESTRICTING = re.compile(r"tool|allow|deny|block|disable|exclude|include|sandbox|readonly")


@dataclass(frozen=True, repr=False)
class Listing:
    """A file's entries by name, and its settings that apply to them all."""

    entries: dict[str, Any]
    disabled: frozenset[str] = frozenset()
    denied_tools: tuple[str, ...] = ()
    inputs: dict[str, str] = field(default_factory=dict)
    is_gemini: bool = False
    warnings: tuple[str, ...] = ()


def lists_servers(document: dict[str, Any]) -> bool:
    root = Fields(document, "the file")
    return any(key in root for key in ("mcpServers", "servers", "mcp", "projects")) or (
        bool(document) and all(map(_is_entry, document.values()))
    )


def listing(document: dict[str, Any], surroundings: Surroundings) -> Listing:
    root = Fields(document, "the file")
    # VS Code's settings.json and Gemini CLI's both have a section "mcp".
    section = root.section("mcp")
    project, warnings = _project(root, surroundings)
    entries = _servers(root, "mcpServers") | _servers(root, "servers")
    entries |= _servers(section, "servers") | _servers(project, "mcpServers")
    if all(map(_is_entry, document.values())):
        entries = document
    disabled = {
        *(section.names("excluded") or ()),
        *(root.names("excludeMCPServers") or ()),
        *(project.names("disabledMcpServers") or ()),
    }
    for allowed in (section.names("allowed"), root.names("allowMCPServers")):
        if allowed is not None:
            disabled |= entries.keys() - set(allowed)
    path = surroundings.path
    is_gemini = path is not None and path.parent.name == ".gemini"
    is_gemini |= "mcpServers" in root and path is not None and path.name == "settings.json"
    is_gemini |= any(_has(entry, _GEMINI_KEYS) for entry in entries.values())
    tools = root.section("tools") if isinstance(root.get("tools"), dict) else Fields({}, "tools")
    denied = (*(root.names("excludeTools") or ()), *(tools.names("exclude") or ()))
    inputs = [Fields(each, "an input") for each in root.items("inputs") + section.items("inputs")]
    defaults = {each.text("id"): each.text("default") for each in inputs if "default" in each}
    return Listing(entries, frozenset(disabled), denied, defaults, is_gemini, warnings)


def is_disabled(written: Any) -> bool:
    fields = Fields(written, "the entry")
    return fields.flag("disabled") is True or fields.flag("enabled") is False


def read(name: str, listed: Listing, filler: Filler, fills: bool) -> Entry:
    """`fills` is false for Codex, in whose files ${NAME} is plain text."""
    fields = Fields(listed.entries[name], "the entry")
    reader = _Reader(fields, filler, fills)
    kind = folded(fields.text("type", "transportType", "transport"))
    if kind not in _SSE:
        raise EntryError("type must be stdio, http or sse")
    has_url = any(fields.text(key) for key in _URLS)
    command = fields.get("command")
    has_command = bool(command.strip() if isinstance(command, str) else command)
    if not (has_command or has_url):
        raise EntryError("it has neither a command nor a url; add one")
    is_remote = has_url and (_SSE[kind] is not None or not has_command)
    allow = fields.names("includeTools", "enabledTools", "allowedTools")
    if allow is None and isinstance(fields.get("tools"), list):
        allow = None if fields.names("tools") == ["*"] else fields.names("tools")
    deny = fields.names("excludeTools", "disabledTools") or []
    # A file-wide list may name a tool alone, or with its server in front.
    shared = (tool.removeprefix(f"{name}__") for tool in listed.denied_tools)
    milliseconds = fields.number("startup_timeout_ms")
    entry = Entry(
        reader.remote(_SSE[kind]) if is_remote else reader.process(),
        fields.text("description"),
        allow=None if allow is None else tuple(map(glob.escape, _tools(allow))),
        deny=_tools([*deny, *(tool for tool in shared if not re.search(r"__|\(", tool))]),
        start_seconds=fields.number("startup_timeout_sec") or (milliseconds or 0) / 1000 or None,
        call_seconds=fields.number("tool_timeout_sec") or _timeout(fields, filler.surroundings),
    )
    _check_rest(fields, filler)
    return entry


class _Reader:
    """Reads how an entry's server is started or reached, with its variables filled in."""

    def __init__(self, fields: Fields, filler: Filler, fills: bool) -> None:
        self._fields, self._filler, self._fills = fields, filler, fills

    def process(self) -> Process:
        fields, filler = self._fields, self._filler
        path = self._fill(fields.text("envFile"))
        env = filler.read_variables(path) if path else {}
        for item in fields.items("env_vars"):
            name = Fields(item, "env_vars").get("name") if isinstance(item, dict) else item
            env |= filler.passed_on(as_text(name, "each item of env_vars").strip())
        env |= {name: self._fill(value) for name, value in fields.pairs("env").items()}
        if isinstance(fields.get("command"), list):
            words = fields.texts("command")
        else:
            words = launchers.split(fields.text("command"))
        words += fields.texts("args")
        own = env
        if launchers.program(words[0]) in _SHELLS:
            # The shell fills in the entry's variables itself, and never runs a value as script.
            own = {name: f"${{{name}}}" for name in env}
        first, *args = launchers.without_windows([self._fill(word, own) for word in words])
        if first.startswith("~/"):
            first = str(filler.surroundings.locate(first))
        cwd = self._fill(fields.text("cwd"))
        return Process((first, *args), env, filler.surroundings.locate(cwd) if cwd else None)

    def remote(self, sse: bool | None) -> Remote:
        fields, filler = self._fields, self._filler
        if "headersHelper" in fields:
            raise EntryError(
                "headersHelper is a command, which Pillion does not run; "
                "write the headers, with ${NAME} for a key"
            )
        own = {name: self._fill(value) for name, value in fields.pairs("env").items()}
        written = fields.pairs("headers", "http_headers")
        headers = {name: self._fill(value, own) for name, value in written.items()}
        for name, variable in fields.pairs("env_http_headers").items():
            headers |= dict.fromkeys([name], filler.required(variable.strip()))
        variable, token = fields.text("bearer_token_env_var"), fields.text("bearer_token")
        if variable or token:
            headers["Authorization"] = f"Bearer {token or filler.required(variable)}"
        url = fields.text("httpUrl") or fields.text("url", "serverUrl")
        sse = False if "httpUrl" in fields else sse
        return Remote(self._fill(url, own).strip(), headers, sse, self._login())

    def _login(self) -> Login | None:
        if not isinstance(written := self._fields.get("oauth", "auth") or None, dict):
            scopes = self._fields.names("scopes")
            return Login(scopes=tuple(scopes or ())) if written or scopes else None
        oauth = Fields(written, "oauth")
        if oauth.flag("enabled") is False:
            return None
        is_list = isinstance(oauth.get("scopes"), list)
        return Login(
            self._fill(oauth.text("clientId")),
            self._fill(oauth.text("clientSecret")),
            tuple(oauth.texts("scopes") if is_list else oauth.text("scopes").split()),
        )

    def _fill(self, text: str, own: dict[str, str] | None = None) -> str:
        return self._filler.fill(text, own) if self._fills else text


def _has(written: Any, keys: Iterable[str]) -> bool:
    return isinstance(written, dict) and not {*map(folded, written)}.isdisjoint(map(folded, keys))


def _is_entry(written: Any) -> bool:
    return isinstance(written, dict) and any(
        isinstance(written.get(key), str) for key in ("command", *_URLS)
    )


def _servers(parent: Fields, key: str) -> dict[str, Any]:
    servers = parent.get(key) or {}
    if not isinstance(servers, dict):
        raise EntryError(f"{key} must be a mapping from names to servers, in {{ }}")
    return servers


def _project(root: Fields, surroundings: Surroundings) -> tuple[Fields, tuple[str, ...]]:
    """Claude Code's settings for the project that the caller is in."""
    projects = root.get("projects")
    if not isinstance(projects, dict):
        return Fields({}, "projects"), ()
    folders = map(str, (surroundings.current, *surroundings.current.parents))
    own = next((folder for folder in folders if folder in projects), None)
    warnings = tuple(
        f"the servers of the project {quoted(folder)} are left out; run this there to get them"
        for folder, settings in projects.items()
        if folder != own and isinstance(settings, dict) and settings.get("mcpServers")
    )
    return Fields(projects.get(own) or {}, "a project"), warnings


def _tools(names: Iterable[str]) -> tuple[str, ...]:
    # Gemini CLI lets a name be followed by its parameters.
    return tuple(dict.fromkeys(name.partition("(")[0] for name in names))


def _timeout(fields: Fields, surroundings: Surroundings) -> float | None:
    """Cline counts seconds, up to an hour. The others count milliseconds."""
    if (number := fields.number("timeout")) is None:
        return None
    is_cline = any(key in fields for key in _CLINE_KEYS)
    is_cline |= surroundings.path is not None and "cline" in surroundings.path.name.lower()
    return number if number < 1000 or (is_cline and number <= 3600) else number / 1000


def _check_rest(fields: Fields, filler: Filler) -> None:
    """Refuses an unknown key that may be a restriction, and warns of any other."""
    harmless = {*map(folded, _HARMLESS.split()), "disabled", "enabled"}
    for key, value in fields.unasked().items():
        if folded(key) in harmless or value in (False, "", [], {}):
            continue
        # Codex's approval modes say when its own window asks, as autoApprove does.
        if _RESTRICTING.search(folded(key)) and "approval" not in folded(key):
            raise EntryError(
                f"{quoted(key)} may be a restriction, and Pillion does not know it; "
                "remove it, and limit tools with includeTools or excludeTools"
            )
        filler.warnings.append(f"{quoted(key)} is left out, since Pillion has no use for it")
    tools = fields.get("tools")
    if isinstance(tools, dict) and any(_has(each, ["enabled"]) for each in tools.values()):
        raise EntryError('"tools" turns tools on or off; use enabled_tools or disabled_tools')
