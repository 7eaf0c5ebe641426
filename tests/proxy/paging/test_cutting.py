"""How a result is cut and kept, with no proxy."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from pillion_core.mcp import wire
from pillion_runtime.proxy.paging import results, store, text
from pillion_runtime.proxy.paging.store import Kept, Store
from pillion_runtime.proxy.paging.text import Text
from tests.support.waiting import eventually

MORE = "pillion.dev/result"
LONG = "0123456789" * 3


def block(words):
    return {"type": "text", "text": words}


def cut(result, limit=10, is_ascii=True):
    """The first part, and the kept texts. Each one's id is its place."""
    kept = []

    def keep(whole):
        kept.append(whole)
        return str(len(kept) - 1)

    fields = {
        key: Raw(json.dumps(value, ensure_ascii=is_ascii).encode()) for key, value in result.items()
    }
    return wire.plain(results.cut(fields, limit, keep)), kept


def wholes(kept):
    return [each.read(0, each.length) for each in kept]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.text('a\\u"\n\0é\u2028\U0001f600'), min_size=1, max_size=4),
    st.integers(1, 20),
    st.booleans(),
)
def test_the_parts_join_up_to_exactly_the_text(texts, limit, is_ascii):
    whole, original = "\n".join(texts), {"content": [*map(block, texts)]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_CHUNK_CHARACTERS", 7)
        patch.setattr(results, "_SLICE_BYTES", 5)
        part, kept = cut(original, limit, is_ascii)
        if len(whole) <= limit:
            assert (part, kept) == (original, [])
            return
        pieces = [part["content"][0]["text"]]
        while more := part.get("_meta", {}).get(MORE):
            assert f'id "0" and offset {more["offset"]}.' in part["content"][-1]["text"]
            part = wire.plain(results.part(kept[0], more["id"], more["offset"], limit))
            pieces.append(part["content"][0]["text"])
    assert pieces == [whole[start : start + limit] for start in range(0, len(whole), limit)]


def test_all_but_the_text_stays_in_the_first_part():
    image = {"type": "image", "data": "A" * 100, "mimeType": "image/png"}
    file = {"type": "resource", "resource": {"uri": "file:///a", "text": LONG}}
    part, kept = cut({"content": [image, file], "isError": True, "_meta": {"a": 1}})
    link = {"type": "resource_link", "uri": "file:///a", "name": "file:///a"}
    assert part["content"][:-1] == [block(LONG[:10]), image, link]
    assert (part["isError"], part["_meta"]) == (True, {"a": 1, MORE: {"id": "0", "offset": 10}})
    assert wholes(kept) == [LONG]
    assert cut({"content": [image]}) == ({"content": [image]}, [])


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        ([LONG], {"result": LONG}),
        ([LONG, "é"], {"result": [LONG, "é"]}),
        ([json.dumps({"a": LONG, "b": 1}, indent=2)], {"a": LONG, "b": 1}),
        ([LONG], None),
    ],
)
def test_structured_content_that_repeats_the_text_is_not_kept_twice(texts, structured):
    original = {"content": [*map(block, texts)], "structuredContent": structured}
    part, kept = cut(original)
    assert ("structuredContent" in part, wholes(kept)) == (False, ["\n".join(texts)])
    assert cut(original, limit=kept[0].length) == (original, [])


@pytest.mark.parametrize(
    ("texts", "first", "more"),
    [
        ([], '{"rows": "', ("0", 10)),
        (["3 rows"], "3 rows", ("0", 0)),
        ([LONG], LONG[:10], ("0", 10)),
    ],
)
def test_other_structured_content_is_read_as_json(texts, first, more):
    structured = {"rows": LONG, "count": 3}
    part, kept = cut({"content": [*map(block, texts)], "structuredContent": structured})
    assert "structuredContent" not in part
    assert (part["content"][0]["text"], tuple(part["_meta"][MORE].values())) == (first, more)
    assert json.loads(wholes(kept)[-1]) == structured
    assert f'id "{len(kept) - 1}"' in part["content"][-1]["text"]


def test_a_malformed_result_is_cut_too():
    assert wholes(cut({"content": LONG})[1]) == [json.dumps(LONG)]
    kept = []
    content = Raw(b'[{"type": "text", "text": "caf\xe9 au lait"}]')
    results.cut({"content": content}, 5, lambda whole: kept.append(whole) or "0")
    assert wholes(kept) == ["caf\ufffd au lait"]


def kept_for(reader, length=1000):
    return Kept(Text(["x" * length]), reader, "one", None, None)


async def test_room_is_made_from_what_the_largest_holder_read_longest_ago():
    texts = Store(max_bytes=4500)
    modest = texts.add(kept_for("bob"))
    first, second, third = (texts.add(kept_for("ann")) for _ in range(3))
    texts.renew(first)
    newest = texts.add(kept_for("ann"))
    assert [key for key in (modest, first, second, third, newest) if not texts.get(key)] == [second]


async def test_texts_are_bounded_in_number_and_time():
    texts = Store(idle_seconds=0.01)
    keys = [texts.add(kept_for("ann", 1)) for _ in range(store.MAX_TEXTS + 1)]
    assert [key for key in keys if not texts.get(key)] == keys[:1]
    await eventually(lambda: not any(map(texts.get, keys)), "the texts to expire")
