"""Whether a reply is whole, judged by its stop reason.

Compatible servers and gateways pass on each provider's own word, in either API's format. A word
that is not known to mean a finished reply is taken to mean an unfinished one.
"""

from pillion_core.text import visible
from pillion_runtime.agent.errors import PermanentError, TaskError
from pillion_runtime.agent.models.base import Reply

_FINISHED = {
    *("stop", "stop_sequence", "end_turn", "end", "eos", "eos_token"),
    *("complete", "completed", "finished", "normal"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
}
_TOKEN_LIMIT = {"length", "max_tokens", "max_output_tokens", "token_limit"}
_CONTEXT_LIMIT = {"model_length", "model_context_window_exceeded", "context_length_exceeded"}
_REFUSED = {
    *("refusal", "content_filter", "content_filtered", "guardrail_intervened"),
    *("safety", "sensitive", "recitation", "prohibited_content"),
}


def check(reply: Reply, max_tokens: int, setting: str = "AGENT_MAX_TOKENS") -> None:
    """Raises unless the reply is a whole answer or a whole set of calls."""
    stop = str(reply.stop or "").strip().lower()
    if stop in _TOKEN_LIMIT or (not stop and reply.output_tokens >= max_tokens):
        raise PermanentError(f"the reply was cut off at {max_tokens} tokens ({setting})")
    if stop in _CONTEXT_LIMIT:
        raise PermanentError("the conversation outgrew the model's context window")
    if stop in _REFUSED:
        raise PermanentError(f"the model refused: {visible(reply.text, limit=300) or '-'}")
    if stop and stop not in _FINISHED:
        raise TaskError(f'the reply was cut short, with the reason "{visible(stop, limit=80)}"')
    if reply.calls:
        return
    if stop.startswith(("tool_", "function_")):
        raise TaskError("the model stopped to call a tool, but its reply holds no call")
    if not reply.text.strip():
        raise TaskError("the model's reply is empty")
