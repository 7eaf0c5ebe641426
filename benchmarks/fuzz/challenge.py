"""Any `WWW-Authenticate` value gives a bounded result, and a well-formed one is read exactly."""

from pillion_core.client.http import challenge

SEEDS = (
    b'Bearer realm="a, b", resource_metadata="http://127.0.0.1/m", scope="read write"',
    b'Basic YQ==, bearer error = insufficient_scope\nDPoP resource_metadata="a\\"b',
)
WORDS = (b"Bearer ", b"resource_metadata=", b"scope=", b"error=", b"insufficient_scope", b'\\"')
MAX_INPUT = 2000


def check(data: bytes) -> None:
    text = data.decode(errors="surrogateescape")

    parsed = challenge.parse(text.split("\n"))
    assert (
        len(set(parsed.metadata_urls)) == len(parsed.metadata_urls) <= challenge.MAX_METADATA_URLS
    )
    assert len(parsed.scopes) <= challenge.MAX_SCOPES
    for scope in parsed.scopes:
        assert scope.isascii()
        assert scope.isprintable()
        assert not set(scope) & set(' "\\')

    # Nothing inside a quoted string is a parameter.
    quoted = '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    header = f'Basic realm={quoted}, Bearer resource_metadata={quoted}, scope="only"'
    urls = (text.strip(),) if text.strip() else ()
    assert challenge.parse([header]) == challenge.Challenge(urls, ("only",))
