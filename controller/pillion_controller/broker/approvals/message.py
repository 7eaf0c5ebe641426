"""The JSON that tells people of a request, in the form of a Slack incoming webhook.

A server names its tools and a model writes the arguments, so neither may become markup, a link or
a mention. The blocks are plain text, and the summary has markup turned off.
"""

from pillion_core import shown_arguments
from pillion_kube.resources.kinds import Json
from pillion_kube.resources.tool_approval import ToolApproval

# Slack refuses a whole message if one section has more.
MAX_SECTION_LENGTH = 3000


def about(record: ToolApproval, with_arguments: bool) -> Json:
    call, (namespace, name) = record.spec.request, record.key
    # Other chat servers take this format too, and there a bare @channel is a mention.
    tool, server = (text.replace("@", "(at)") for text in (call.tool, call.server))
    summary = _escaped(f'Pod {namespace}/{call.pod} asks to call "{tool}" of server {server}.')
    outcome = "SENT" if call.on_timeout == "proceed" else "refused"
    sections = [
        summary,
        f"If nobody decides by {call.deadline}, the call is {outcome}. To read and decide it:\n"
        f"pillion approvals show {name} -n {namespace}",
    ]
    if with_arguments:
        shown = _escaped(shown_arguments.indented(call.arguments))
        # A part could pass for the whole. Slack counts a character beyond U+FFFF as two.
        fits = len(shown.encode("utf-16-le")) <= 2 * MAX_SECTION_LENGTH
        sections.insert(1, shown if fits else "Its arguments are too long to show here.")
    return {
        "text": summary,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
            for text in sections
        ],
        # The same facts, for a receiver that is a program.
        "metadata": {
            "event_type": "pillion_approval_requested",
            "event_payload": {
                "namespace": namespace,
                "name": name,
                "pod": call.pod,
                "server": call.server,
                "tool": call.tool,
                "deadline": call.deadline,
                "on_timeout": call.on_timeout,
            },
        },
    }


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
