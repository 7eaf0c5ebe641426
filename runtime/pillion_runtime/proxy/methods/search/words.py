"""Splits any text into the terms that are indexed and searched for, without I/O."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

_MAX_WORD_CHARACTERS = 128
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. No space tells where their words or stems end.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
# The vowel signs of Indic scripts are part of a word, though `\w` does not match them.
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
_ACCENT = re.compile("[\u0300-\u036f]")
_HUMP = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_PLURAL = re.compile(r"(?<=..[^sui])s$")
_ENDING = re.compile(r"(?<=...)(?:ation|ator|ating|ated|ate|ing|(?<!e)ed|(?<=[st])(?:ion|or))$")
_LOOSE_END = re.compile(r"(?<=...)(?:ie|[eiy]|(?<=([bgmnpt]))\1)$")
_FILLERS = re.compile(
    "an?|and|are|as|at|be|by|can|do|for|from|how|i|if|in|into|is|it|its|me|my|of|on|or|that|the|"
    "their|these|this|to|was|what|when|which|will|with|you|your"
)


def terms(text: str) -> Iterator[str]:
    """In order, with repeats. Letter case, accents and English endings make no difference."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    for unspaced, word in _RUN.findall(text):
        if unspaced:
            yield from unspaced
            yield from map(str.__add__, unspaced, unspaced[1:])
        else:
            yield from _forms(word[:_MAX_WORD_CHARACTERS])


# Descriptions use the same few words again and again, and this is most of the work of indexing.
@lru_cache(maxsize=2048)
def _forms(word: str) -> tuple[str, ...]:
    """The word and its parts: "GitHub" is found by "github", and "readFile" by "read file"."""
    humps = _HUMP.findall(word) if word.isascii() else []
    forms = map(str.casefold, [word, *humps] if len(humps) > 1 else [word])
    return tuple(_stem(form) for form in forms if not _FILLERS.fullmatch(form))


def _stem(word: str) -> str:
    """What the forms of an English word share, which need not be a word itself."""
    return _LOOSE_END.sub("", _ENDING.sub("", _PLURAL.sub("", word)))
