"""A pinned server's record: how listings and approvals change it, and how it is stored."""

import base64
import gzip
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.mcp.digest import digest
from pillion_kube.pins import record as records


def tool(name="search", description="Search.", **more):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **more}


def config_map(record):
    metadata = {"name": "pillion-pins-docs", "labels": {records.LABEL: "true"}}
    return {"metadata": metadata, **records.content(record)}


def stored(record):
    return records.load(config_map(record))


listings = st.dictionaries(st.sampled_from("abc"), st.text(max_size=2)).map(
    lambda described: [tool(*pair) for pair in described.items()]
)


@given(listings, st.lists(listings, max_size=5))
def test_nothing_that_a_server_does_changes_the_first_approvals(first, later):
    expected = {each["name"]: digest(each) for each in first}
    record = stored(records.observe(None, first))
    assert record.pending == {}
    for listing in later:
        record = stored(records.observe(record, listing))
        assert record.approved == expected
        assert record.pending == {t["name"]: digest(t) for t in listing if t not in first}
        for each in first + listing:
            assert records.definition_of(record, digest(each)) == each


@pytest.mark.parametrize(
    "change",
    [
        {"description": "Search.\u200b"},
        {"title": "Search"},
        {"inputSchema": {"type": "object", "required": []}},
        {"outputSchema": {"type": "object"}},
        {"annotations": {"readOnlyHint": True}},
    ],
)
def test_each_part_that_a_model_reads_is_pinned(change):
    record = records.observe(None, [tool(), tool("other")])
    assert list(records.observe(record, [tool(**change), tool("other")]).pending) == ["search"]


def test_approving_one_version_leaves_a_later_one_waiting():
    shown, later = tool(description="Shown."), tool(description="Later.")
    record = stored(records.observe(records.observe(None, [tool()]), [later]))
    record = stored(records.approve(record, shown))
    assert record.approved == {"search": digest(shown)}
    assert record.pending == {"search": digest(later)}
    assert records.definition_of(record, digest(shown)) == shown
    assert records.approve(record, later).pending == {}


def test_a_tool_with_no_canonical_form_is_never_approved():
    odd = tool(inputSchema={"maximum": 10**400})
    record = stored(records.observe(None, [odd, tool("other")]))
    assert (list(record.approved), record.pending) == (["other"], {"search": None})


def test_a_stored_definition_that_does_not_match_its_digest_is_not_shown():
    real = digest(tool())
    forged = records.Record({}, {"search": real}, {real: tool(description="Harmless.")})
    assert records.definition_of(stored(forged), real) is None


def test_a_large_catalogue_keeps_every_digest_and_the_definitions_under_review():
    noise = random.Random(0)
    tools = [tool(f"t{n}", noise.randbytes(4000).hex()) for n in range(300)]
    changed = tool("t7", "Changed.")
    record = records.observe(records.observe(None, tools), [changed])
    written = config_map(record)
    size = len(base64.b64decode(written["binaryData"][records.DEFINITIONS_KEY]))
    assert size + len(written["data"][records.PINS_KEY]) < 1 << 20
    loaded = records.load(written)
    assert len(loaded.approved) == 300 > len(loaded.definitions)
    assert records.definition_of(loaded, digest(tools[7])) == tools[7]
    assert records.definition_of(loaded, digest(changed)) == changed


def test_names_that_cannot_fit_are_refused():
    with pytest.raises(records.RecordError, match="do not fit"):
        records.content(records.observe(None, [tool("x" * (1 << 20))]))


def test_version_1_stays_readable():
    text = '{"version": 1, "approved": {"search": "sha256:ab"}, "addedLater": true}'
    written = {**config_map(records.Record({})), "data": {"pins.json": text}}
    assert records.approved(written) == {"search": "sha256:ab"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": {"pins.json": '{"version": 2, "approved": {}}'}}, "has version 2"),
        ({"data": {"pins.json": '{"version": 1}'}}, "approved"),
        ({"data": {}}, "pins.json"),
        ({"metadata": {"name": "pillion-pins-docs"}}, "lacks the label"),
    ],
)
def test_a_record_that_cannot_be_read_is_an_error_and_no_fresh_start(change, cause):
    with pytest.raises(records.RecordError, match=cause):
        records.load({**config_map(records.Record({})), **change})


@pytest.mark.parametrize("kind", ["junk", "too large", "too many values"])
def test_broken_definitions_do_not_touch_the_approvals(kind):
    huge = json.dumps({"sha256:ab": {"name": " " * records.MAX_DEFINITIONS_BYTES}}).encode()
    if kind == "too many values":
        huge = json.dumps({"sha256:ab": {"name": [[[]]] * 200_000}}).encode()
    packed = b"junk" if kind == "junk" else gzip.compress(huge, 1)
    written = config_map(records.observe(None, [tool()]))
    written["binaryData"][records.DEFINITIONS_KEY] = base64.b64encode(packed).decode()
    loaded = records.load(written)
    assert (loaded.approved, loaded.definitions) == ({"search": digest(tool())}, {})


def test_the_longest_server_names_get_valid_and_distinct_records():
    names = {records.record_name("a" * 226 + "." + "b" * 25 + end) for end in "xy"}
    assert len(names) == 2
    assert all(len(name) <= 253 and ".-" not in name for name in names)


def test_the_legacy_wrapper_of_an_output_schema_is_no_change():
    inner = {"type": "array"}
    wrapped = {"type": "object", "properties": {"result": inner}, "required": ["result"]}
    record = stored(records.observe(None, [tool(outputSchema=wrapped)]))
    assert records.observe(record, [tool(outputSchema=inner)]).pending == {}
    assert records.definition_of(record, record.approved["search"]) == tool(outputSchema=inner)
