"""Puts a modern server's input requests to a caller that cannot be sent them as they are."""

from pillion_core.client.request import Peer
from pillion_core.mcp import revisions
from pillion_core.mcp.wire import Fields, RpcError
from pillion_runtime.proxy.calls.errors import InputRefused


async def put(peer: Peer, questions: dict[str, Fields]) -> dict[str, Fields]:
    """The answers, by the keys of their questions."""
    answers = {}
    for key, question in questions.items():
        try:
            answers[key] = await peer.ask(*revisions.legacy_input_request(question))
        except RpcError as error:
            raise InputRefused(f"it needs input that the client refused: {error}") from None
    return answers
