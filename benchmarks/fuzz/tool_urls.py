"""No argument changes the shape of an http Tool's URL, and each arrives as it was given."""

from urllib.parse import parse_qsl, unquote, urlsplit

from benchmarks.fuzz.inputs import APART, texts
from pillion_core.http_tools import url
from pillion_core.templates import TemplateError

SEEDS = (
    b"/items/{a}/x{b}.json?q={a}&r=1{b}\xffa/b?c#d\xff&e=%2e",
    b"?k={b}#{a}\xff..\xff\xc3\xa9 ",
    b"/{a}{b}/.{a}\xff.\xff%2e",
)
WORDS = (b"{a}", b"{b}", b"..", b"%2e", b"%2f", b"%25", b"//", b"?", b"&", b"\\", b";", b"@", APART)
MAX_INPUT = 200
ORIGIN = "https://tool.test"


def check(data: bytes) -> None:
    rest, a, b = texts(data, 3)
    _check_shape(rest, a, b)
    if (filled := _filled("/v1/{a}/end?q={b}", a, b)) is not None:
        parts = urlsplit(filled)
        assert [*map(unquote, parts.path.split("/"))] == ["", "v1", a, "end"]
        assert parse_qsl(parts.query, keep_blank_values=True) == [("q", b)]
        assert not {".", ".."} & set(unquote(a).replace("\\", "/").split("/"))


def _filled(template: str, a: str, b: str) -> str | None:
    try:
        return url.fill(template, {"a": a, "b": b})
    except TemplateError:
        return None


def _check_shape(rest: str, a: str, b: str) -> None:
    try:
        origin, template = url.split(ORIGIN + rest)
    except TemplateError:
        return
    filled, tame = _filled(template, a, b), _filled(template, "x", "x")
    if filled is None or tame is None:
        return
    assert filled.isascii()
    assert filled.isprintable()
    assert not set(filled) & set(" #\\")
    assert _shape(origin + filled) == _shape(origin + tame)


def _shape(address: str) -> object:
    parts = urlsplit(address)
    segments = [unquote(each) in (".", "..", "") for each in parts.path.split("/")]
    return parts.netloc, segments, [pair.partition("=")[0] for pair in parts.query.split("&")]
