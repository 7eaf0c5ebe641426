"""What a pod may call, and a call made as that pod. Its own sidecar decides both."""

import json
import time
from collections.abc import Mapping, Sequence

from pillion_cli import terminal
from pillion_cli.cluster import pod_tools
from pillion_cli.cluster.sidecar_client import ProxyError, Sidecar
from pillion_cli.console import missing, shared_views, views
from pillion_cli.console.shared_views import sentence
from pillion_cli.console.source import Invalid, NotFound
from pillion_core.errors import PillionError
from pillion_core.text import visible

# A call may be held for approval, which takes as long as a person does.
CALL_SECONDS = 3600
MAX_SHOWN_CHARACTERS = 1 << 20


class Unconfirmed(PillionError):
    """The tool may be destructive, and the person has not said that they mean it."""


def pod_detail(sidecar: Sidecar, known: Mapping[str, Sequence[str]]) -> views.PodDetail:
    problems = []
    try:
        # Listing comes first, since it makes the sidecar connect to its servers.
        tools = _all_tools(sidecar)
    except ProxyError as error:
        tools, problems = [], [str(error)]
    status = sidecar.status()
    summary = pod_tools.summary(status)
    owners = {
        entry["name"]: server["name"]
        for server in status["servers"]
        for entry in server.get("tools", ())
    }
    return views.PodDetail(
        tools=tuple(
            shared_views.tool(
                tool, owners.get(tool["name"]), summary["policy"].get(tool["name"], ())
            )
            for tool in tools
        ),
        missing=tuple(
            views.MissingTool(
                server=each.server, tool=visible(each.tool), reason=sentence(each.reason)
            )
            for each in missing.missing_tools(status, known)
        ),
        servers=tuple(
            views.PodServer(
                name=each["name"],
                state=each["state"],
                reason=each["reason"] and sentence(each["reason"]),
            )
            for each in summary["servers"]
        ),
        problems=tuple(map(sentence, dict.fromkeys([*summary["problems"], *problems]))),
    )


def attempt(sidecar: Sidecar, trial: views.Trial) -> views.Result:
    try:
        body = pod_tools.call_body(trial.tool, trial.arguments)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the arguments must be a JSON object: {error}") from None
    # Only a listed tool is called, so a search's tool that calls any other is no way round this.
    listed = next((tool for tool in _all_tools(sidecar) if tool["name"] == trial.tool), None)
    if listed is None:
        raise NotFound(f"this pod has no tool {trial.tool!r}")
    if shared_views.tool(listed).destructive and not trial.confirmed:
        raise Unconfirmed(f"{trial.tool!r} may change or destroy something; confirm the call")
    started = time.monotonic()
    result = sidecar.call(body, CALL_SECONDS)
    structured = result.get("structuredContent")
    return views.Result(
        is_error=result.get("isError") is True,
        content=tuple(_shown(pod_tools.block_text(block)) for block in result["content"]),
        structured=None
        if structured is None
        else _shown(json.dumps(structured, indent=2, ensure_ascii=False)),
        duration_ms=round((time.monotonic() - started) * 1000, 1),
    )


def _all_tools(sidecar: Sidecar) -> list[views.Json]:
    return sidecar.tools(pod_tools.search_body("disabled"))


def _shown(text: str) -> str:
    return visible(text.replace("\r\n", "\n"), limit=MAX_SHOWN_CHARACTERS, keep=terminal.PROSE)
