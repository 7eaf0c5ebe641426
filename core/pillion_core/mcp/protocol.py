"""MCP's revisions and vocabulary.

"Legacy" revisions open with `initialize` and may keep a session. The "modern" one has neither:
each request carries the client's version and capabilities in `_meta`.
"""

import base64

from pillion_core import __version__

MODERN = "2026-07-28"
LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
IMPLEMENTATION = {"name": "pillion", "version": __version__}

META = "io.modelcontextprotocol/"
VERSION_KEY = META + "protocolVersion"
CAPABILITIES_KEY = META + "clientCapabilities"
CLIENT_INFO_KEY = META + "clientInfo"
LOG_LEVEL_KEY = META + "logLevel"
SERVER_INFO_KEY = META + "serverInfo"
SUBSCRIPTION_KEY = META + "subscriptionId"
# What a modern request says about its sender.
ENVELOPE_KEYS = (VERSION_KEY, CAPABILITIES_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY)
TASKS_EXTENSION = META + "tasks"
APPS_EXTENSION = META + "ui"
APP_SCHEME = "ui://"

HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
LEGACY_RESOURCE_NOT_FOUND = -32002
LEGACY_URL_ELICITATION = -32042

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LOG_MESSAGE = "notifications/message"
RESOURCE_UPDATED = "notifications/resources/updated"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
# Each change notice, with the capability that it is about.
LIST_CHANGED = {
    f"notifications/{capability}/list_changed": capability
    for capability in ("tools", "prompts", "resources")
}
# Each request that a server may make, with the client capability that it needs.
CLIENT_METHODS = {
    "elicitation/create": "elicitation",
    "roots/list": "roots",
    "sampling/createMessage": "sampling",
}
TASK_GET, TASK_UPDATE, TASK_CANCEL = TASK_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
TASK_CHANGED = "notifications/tasks"
# The requests that a server may answer with `input_required`, and the parameter that names each.
INTERRUPTIBLE = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
# The parameter that the Mcp-Name header repeats.
NAMED_BY = INTERRUPTIBLE | dict.fromkeys(TASK_METHODS, "taskId")
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

_OPEN, _CLOSE = "=?base64?", "?="


def name_key(method: str | None, *, has_header: bool) -> str | None:
    """The parameter to hold Mcp-Name to. FastMCP's client leaves that header out for tasks."""
    return (NAMED_BY if has_header else INTERRUPTIBLE).get(method or "")


def to_header(text: str) -> str:
    """`text` as the value of an Mcp-Name or Mcp-Param header."""
    if text.isascii() and text.isprintable() and text == text.strip() and not _is_wrapped(text):
        return text
    return _OPEN + base64.b64encode(text.encode()).decode() + _CLOSE


def from_header(value: str | None) -> str | None:
    """The text in such a header, or None if there is none or it is damaged."""
    if value is None or not _is_wrapped(value):
        return value
    try:
        return base64.b64decode(value[len(_OPEN) : -len(_CLOSE)], validate=True).decode()
    except ValueError:
        return None


def _is_wrapped(text: str) -> bool:
    return text.startswith(_OPEN) and text.endswith(_CLOSE)
