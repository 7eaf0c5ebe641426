"""Reads the token counts out of any provider's answer, or out of the events of its stream."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)] | None


class _Details(msgspec.Struct):
    """OpenAI's breakdown of the input."""

    cached_tokens: _Count = None


class _Counts(msgspec.Struct):
    """Every API's names for the counts. An answer has those of one."""

    # Chat Completions. Responses and Anthropic have the next two in their place.
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    input_tokens: _Count = None
    output_tokens: _Count = None
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None
    # Anthropic and Bedrock's Converse leave these out of the input.
    cache_read_input_tokens: _Count = None
    cache_creation_input_tokens: _Count = None
    converse_input: _Count = msgspec.field(default=None, name="inputTokens")
    converse_output: _Count = msgspec.field(default=None, name="outputTokens")
    converse_read: _Count = msgspec.field(default=None, name="cacheReadInputTokens")
    converse_written: _Count = msgspec.field(default=None, name="cacheWriteInputTokens")


class _Holder(msgspec.Struct):
    """An object that may hold counts."""

    usage: _Counts | None = None


class _Answer(_Holder):
    """An answer or an event. Streams put their counts one level down, too."""

    message: _Holder | None = None
    response: _Holder | None = None
    choices: msgspec.Raw = msgspec.Raw()


_decode = msgspec.json.Decoder(_Answer).decode


@dataclass
class Usage:
    """One request's tokens. A stream's counts are running totals, so the highest of each holds."""

    output: int = 0
    _plain: int = 0
    _read_within: int = 0
    _read_beside: int = 0
    _written: int = 0

    @property
    def input(self) -> int:
        """All of the input, with what was cached."""
        return self._plain + self._read_beside + self._written

    @property
    def cached(self) -> int:
        return self._read_within + self._read_beside

    def note(self, data: bytes) -> bool:
        """Takes the counts from JSON. True if it is a chat chunk that has nothing but counts."""
        if b'"usage"' not in data:
            return False
        try:
            answer = _decode(data)
        except (ValueError, RecursionError):
            return False
        for holder in (answer, answer.message, answer.response):
            if holder and holder.usage:
                self._add(holder.usage)
        return answer.usage is not None and bytes(answer.choices).replace(b" ", b"") == b"[]"

    def _add(self, new: _Counts) -> None:
        details = new.prompt_tokens_details or new.input_tokens_details or _Details()
        self.output = _most(
            self.output, new.completion_tokens, new.output_tokens, new.converse_output
        )
        self._plain = _most(self._plain, new.prompt_tokens, new.input_tokens, new.converse_input)
        # A gateway may give both APIs' fields, and its prompt_tokens then include the cached ones.
        if new.prompt_tokens is not None or new.input_tokens_details:
            self._read_within = _most(self._read_within, details.cached_tokens)
            return
        self._read_beside = _most(self._read_beside, new.cache_read_input_tokens, new.converse_read)
        self._written = _most(self._written, new.cache_creation_input_tokens, new.converse_written)


def _most(*counts: int | None) -> int:
    return max(count or 0 for count in counts)
