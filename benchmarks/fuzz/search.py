"""A search finds just the tools that share a term with the query, however they are grouped."""

import unicodedata

from benchmarks.fuzz.inputs import APART, texts
from pillion_runtime.proxy.methods.search import index, words

SEEDS = (
    b"listing files\xfflistFiles of a folder\xffread_file\xffCaf\xc3\xa9 URLs\xffthe file",
    "検索 ﬁle\N{ZERO WIDTH JOINER}".encode() + APART + "ファイル検索 किताब".encode(),
)
WORDS = (APART, b"file", b"ing", b"ies", b"GitHub", b"_", b"\xcc\x81", b"\xc4\xb0", b"\xef\xb7\xba")
MAX_INPUT = 300
FIELD = index.Field(1, 10)


def _segment(documents: list[str]) -> index.Segment:
    segment = index.Segment()
    for _ in segment.build([(FIELD, text)] for text in documents):
        pass
    return segment


def check(data: bytes) -> None:
    query, *documents = texts(data, 5)
    terms = list(words.terms(query))
    assert all(terms)
    assert terms == list(words.terms(unicodedata.normalize("NFD", query)))
    read = set(list(dict.fromkeys(terms))[: index.MAX_QUERY_TERMS])
    ranked = [place for _, place in index.best([_segment(documents)], query, 10)]
    matching = [at for at, text in enumerate(documents) if read & set(words.terms(text))]
    assert sorted(ranked) == matching
    apart = [_segment([text]) for text in documents]
    assert [place for place, _ in index.best(apart, query, 10)] == ranked
    assert [place for place, _ in index.best(apart, query, 2)] == ranked[:2]
