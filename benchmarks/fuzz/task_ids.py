"""A task's id opens only as it was sealed, and only for its owner."""

from benchmarks.fuzz.inputs import APART, texts
from pillion_runtime.proxy.calls.tasks import ids

SEEDS = (b"jobs\xfftask-1\xffuser\xff=", b"a.b\xff\xc3\xa9\xff\xffjobs.AAAAAAAAAAAAAAAAAAAAAAAA")
WORDS = (APART, b".", b"=", b"\n", b"', '", b"+", b"/", b"-", b"_")
MAX_INPUT = 200


def check(data: bytes) -> None:
    # With one key for all inputs, the fuzzer would learn real ids and offer them as changed ones.
    key = b"k" * 32 + data
    server, own_id, owner, other = texts(data, 4)
    reference = ids.Reference(own_id, other, owner)
    sealed = ids.seal(key, server, owner, reference)
    assert ids.server_of(sealed) == server
    assert ids.unseal(key, sealed, owner) == reference
    assert ids.unseal(key + b"2", sealed, owner) is None
    assert (ids.unseal(key, sealed, other) is None) == (other != owner)
    at = sum(data) % len(sealed)
    for changed in (other, sealed + other, sealed[:at] + other + sealed[at + 1 :], sealed[:at]):
        assert changed == sealed or ids.unseal(key, changed, owner) is None
