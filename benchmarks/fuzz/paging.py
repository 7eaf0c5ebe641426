"""The parts of a long result are each within the limit, and together they are its whole text."""

from unittest import mock

from pillion_core import conventions
from pillion_core.mcp import wire
from pillion_runtime.proxy.paging import results, text

SEEDS = (
    b'{"content":[{"type":"text","text":"a\\n\\ud83d\\ude00\\u00e9 \xf0\x9f\x98\x80 and more"}]}',
    b'{"content":[{"type":"image"},{"type":"resource","resource":{"uri":"u","text":"0123456789"}},'
    b'{"text":"abcdefghij"}],"structuredContent":{"k":[1,2,3,4,5,6]},"_meta":{"a":1}}',
    b'{"content":[{"text":"{\\"k\\": \\"0123456789\\"}"}],"structuredContent":{"k":"0123456789"}}',
)
WORDS = (
    b"\\\\",
    b'\\"',
    b"\\ud83d",
    b"\\ude00",
    b"\xe2\x80\xa8",
    b'"text":',
    b"null",
    b"{},",
    b"1,",
)
MAX_INPUT = 500
LIMIT = 9


def check(data: bytes) -> None:
    try:
        [message] = wire.parse_from_server(b'{"jsonrpc":"2.0","id":1,"result":%b}' % data)
        result = message.outcome()
    except (wire.RpcError, ValueError):
        return
    kept: list[text.Text] = []

    def keep(long: text.Text) -> str:
        kept.append(long)
        return str(len(kept) - 1)

    # With slices this small, short inputs have escapes and characters that lie across two.
    with (
        mock.patch.object(results, "_SLICE_BYTES", 7),
        mock.patch.object(text, "_CHUNK_CHARACTERS", 5),
    ):
        first = results.cut(result, LIMIT, keep)
        whole = _text_of(wire.plain(result).get("content"))
        if first is result:
            assert whole is None or len(whole) <= LIMIT
            return
        part, parts = wire.plain(first), []
        assert "structuredContent" not in part
        while True:
            parts.append(part["content"][0]["text"])
            further = part.get("_meta", {}).get(conventions.RESULT_META)
            if not (further and further["offset"]):
                break
            later = results.part(kept[int(further["id"])], further["id"], further["offset"], LIMIT)
            part = wire.plain(later)
    assert max(map(len, parts)) <= LIMIT
    assert not whole or "".join(parts) == whole


def _text_of(content: object) -> str | None:
    if not (isinstance(content, list) and all(isinstance(block, dict) for block in content)):
        return None
    holders = [
        b["resource"] if isinstance(b.get("resource"), dict) and b["resource"] else b
        for b in content
    ]
    # With a key that is not UTF-8 the content counts as malformed, and its JSON is then its text.
    if any("\ufffd" in key for each in (*content, *holders) for key in each):
        return None
    return "\n".join(each["text"] for each in holders if isinstance(each.get("text"), str))
