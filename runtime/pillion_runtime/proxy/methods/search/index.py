"""Ranks documents for a query by BM25F, without I/O.

Each server's list is a segment of its own, and a search is given the segments that its caller may
see. Only the rarity of a term depends on the other documents, and that is counted for each search.
So a list that changes is indexed alone, and a hidden tool has no effect on any result.
"""

import heapq
import itertools
import math
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pillion_runtime.proxy.methods.search import words

# Text past these limits is not read, which bounds the time that one tool or one query can take.
MAX_FIELD_CHARACTERS = 2000
MAX_QUERY_TERMS = 48

# BM25's k1 and b: how soon repeats stop counting, and how much a long text is discounted.
_SATURATION = 2.0
_LENGTH_DISCOUNT = 0.75
_TERMS_PER_STEP = 500
_MARKS = 2048


class Field(NamedTuple):
    """A kind of text in a document."""

    weight: float
    # In terms. It stands in for the mean, which would make one segment depend on the others.
    usual_length: int


Document = Iterable[tuple[Field, str]]
# A term's hash, and where its part of a segment's arrays starts and ends.
Span = tuple[int, int, int]


class Segment:
    """Owns the index of up to 65,535 documents, in flat arrays that take a few bytes a term."""

    def __init__(self) -> None:
        self.size = 0
        # The terms' hashes in order, and where each one's part of the other two arrays starts.
        self._hashes = array("q")
        self._starts = array("I", [0])
        self._documents = array("H")
        self._strengths = bytearray()
        # Which remainders the hashes have, which spares most searches for an absent one.
        self._marks = bytearray(_MARKS)

    def build(self, documents: Iterable[Document]) -> Iterator[None]:
        """Fills the segment. It yields after each small step, so that other work can go between."""
        postings: defaultdict[int, array[int]] = defaultdict(lambda: array("H"))
        for document in documents:
            for term, strength in _strengths(document):
                postings[hash(term)].extend((self.size, strength))
            self.size += 1
            yield
        for count, key in enumerate(sorted(postings), 1):
            pairs = postings.pop(key)
            self._hashes.append(key)
            self._marks[key % _MARKS] = 1
            self._documents += pairs[::2]
            self._strengths.extend(pairs[1::2].tolist())
            self._starts.append(len(self._documents))
            if count % _TERMS_PER_STEP == 0:
                yield

    def spans(self, keys: Iterable[int]) -> list[Span]:
        """One for each of those terms that occurs here."""
        hashes, starts, marks, found = self._hashes, self._starts, self._marks, []
        for key in keys:
            if marks[key % _MARKS]:
                place = bisect_left(hashes, key)
                if place < len(hashes) and hashes[place] == key:
                    found.append((key, starts[place], starts[place + 1]))
        return found

    def scores(self, spans: list[Span], worth: dict[int, float]) -> list[float]:
        scores, documents, strengths = [0.0] * self.size, self._documents, self._strengths
        for key, start, end in spans:
            weight = worth[key]
            for place in range(start, end):
                scores[documents[place]] += weight * strengths[place]
        return scores


def best(segments: Sequence[Segment], query: str, limit: int) -> list[tuple[int, int]]:
    """The places of a segment and of a document in it, best first. Equals keep their order."""
    distinct = dict.fromkeys(words.terms(query[:MAX_FIELD_CHARACTERS]))
    keys = [hash(term) for term in itertools.islice(distinct, MAX_QUERY_TERMS)]
    found = [segment.spans(keys) for segment in segments]
    counts = dict.fromkeys(keys, 0)
    for key, start, end in itertools.chain.from_iterable(found):
        counts[key] += end - start
    total = sum(segment.size for segment in segments)
    worth = {key: math.log(1 + (total - n + 0.5) / (n + 0.5)) for key, n in counts.items()}
    scores = {
        place: segments[place].scores(spans, worth) for place, spans in enumerate(found) if spans
    }
    # The best documents are all in the segments whose own best are highest.
    leading = heapq.nlargest(limit, scores, key=lambda place: max(scores[place]))
    ranked = (
        (-score, place, document)
        for place in leading
        for document, score in enumerate(scores[place])
        if score
    )
    return [(place, document) for _, place, document in heapq.nsmallest(limit, ranked)]


def _strengths(document: Document) -> Iterator[tuple[str, int]]:
    """How much each of its terms says about the document, from 1 to 255."""
    weighted: defaultdict[str, float] = defaultdict(float)
    for field, text in document:
        counts = Counter(words.terms(text[:MAX_FIELD_CHARACTERS]))
        length = 1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * counts.total() / field.usual_length
        for term, count in counts.items():
            weighted[term] += field.weight * count / length
    for term, amount in weighted.items():
        yield term, math.ceil(255 * amount / (amount + _SATURATION))
