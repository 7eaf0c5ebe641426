"""A task's id opens only as it was sealed, and only for its owner."""

from benchmarks.fuzz.inputs import APART, texts
from pillion_runtime.proxy.calls.tasks import ids

SEEDS = (b"jobs\xfftask-1\xffuser\xff=", b"a.b\xff\xc3\xa9\xff\xffjobs.AAAAAAAAAAAAAAAAAAAAAAAA")
WORDS = (APART, b".", b"=", b"\n", b"', '", b"+", b"/", b"-", b"_")
MAX_INPUT = 200
KEY = b"k" * 32


def check(data: bytes) -> None:
    server, own_id, owner, other = texts(data, 4)
    reference = ids.Reference(own_id, other, owner)
    sealed = ids.seal(KEY, server, owner, reference)
    assert ids.server_of(sealed) == server
    assert ids.unseal(KEY, sealed, owner) == reference
    assert ids.unseal(KEY + b"2", sealed, owner) is None
    assert (ids.unseal(KEY, sealed, other) is None) == (other != owner)
    at = sum(data) % len(sealed)
    for changed in (other, sealed + other, sealed[:at] + other + sealed[at + 1 :], sealed[:at]):
        assert changed == sealed or ids.unseal(KEY, changed, owner) is None
