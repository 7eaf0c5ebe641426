"""No `Set-Cookie` breaks out of the `Cookie` header, or replaces a cookie that is configured."""

from pillion_core.client.http import cookies

SEEDS = (
    b"route=a1; Path=/; Max-Age=60\nown = theirs\nold=1; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
    b'a="b c"; expires=Fri, 31 Dec 9999 23:59:59 +2359\na=; max-age=-1',
)
WORDS = (b"\n", b"\r", b";", b"own=", b"Max-Age=", b"Expires=", b"99999999999", b"\x00", b"=")
MAX_INPUT = 400


def check(data: bytes) -> None:
    jar = cookies.Cookies()
    jar.take(data.decode(errors="surrogateescape").split("\n"))
    header = jar.header("own=mine")
    assert header.isascii()
    assert header.isprintable()
    first, *others = header.split("; ")
    names = [each.partition("=")[0] for each in others]
    assert first == "own=mine"
    assert len({"own", *names}) == len(names) + 1 <= cookies.MAX_COOKIES + 1
    assert header.count(";") == len(others)
