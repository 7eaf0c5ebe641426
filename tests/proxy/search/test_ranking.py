"""The terms of a text, the order of results and the suggestions, with no proxy."""

import asyncio
import gc
import random
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pillion_core.client import listing
from pillion_core.config import ServerConfig
from pillion_core.mcp import wire
from pillion_runtime.proxy.methods.search import documents, index, shelves, suggestions, words
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.servers.catalog import Catalog
from tests.support.scripted import tool


def fields(definition):
    return {key: wire.raw(value) for key, value in definition.items()}


def segment(tools, server="one"):
    built = index.Segment()
    list(built.build(documents.of(server, each["name"], fields(each)) for each in tools))
    return built


def ranked(tools, query, limit=5):
    return [tools[place]["name"] for _, place in index.best([segment(tools)], query, limit)]


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("readFile", "read file"),
        ("getHTTPResponse", "http response"),
        ("GitHub", "github"),
        ("list-URLs", "url"),
        ("creates queries", "creating a query"),
        ("calculator", "calculation"),
        ("running addresses", "run address"),
        ("Café STRAßE", "cafe strasse"),
        ("ｆｉｌｅ", "file"),  # noqa: RUF001
        ("查询火车票信息", "火车票"),
        ("使用API查询", "api"),
        ("ファイルを読む", "ファイル"),
        ("파일을 읽습니다", "파일"),
        ("Поиск файлов", "поиск"),
        ("किताब खोजें", "किताब"),
    ],
)
def test_a_word_is_found_in_its_other_forms(written, asked):
    assert set() < set(words.terms(asked)) <= set(words.terms(written))


def test_a_name_counts_for_more_than_a_description_and_that_for_more_than_a_parameter():
    schema = {"type": "object", "properties": {"kind": {"enum": ["invoice"]}}}
    tools = [
        tool("first", inputSchema=schema),
        tool("second", description="Sends an invoice."),
        tool("invoice"),
        tool("other", description="Does the rest of it."),
    ]
    assert ranked(tools, "the invoices") == ["invoice", "second", "first"]


def test_a_rare_word_counts_for_more_than_a_common_one():
    tools = [tool(f"get_{thing}") for thing in ("user", "team", "file")] + [tool("show_weather")]
    assert ranked(tools, "get weather", limit=1) == ["show_weather"]


def test_the_order_does_not_depend_on_how_the_tools_are_spread_over_lists():
    chance = random.Random(1)
    vocabulary = [f"word{chr(97 + a)}{chr(97 + b)}x" for a in range(8) for b in range(8)]
    tools = [
        tool(f"t{n}", description=" ".join(chance.choices(vocabulary, k=chance.randint(1, 30))))
        for n in range(120)
    ]
    whole, parts = segment(tools), [segment(tools[n : n + 10]) for n in range(0, 120, 10)]
    for _ in range(50):
        query = " ".join(chance.sample(vocabulary, 4))
        together = [place for _, place in index.best([whole], query, 10)]
        assert len(together) == 10
        assert [10 * part + place for part, place in index.best(parts, query, 10)] == together


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_any_text_finds_the_tool_that_it_describes_unless_it_has_no_words(text, other):
    tools = [tool("-", description=text), tool("_", description=other)]
    assert ("-" in ranked(tools, text)) == any(words.terms(text))


@pytest.mark.parametrize(
    ("wrong", "first"),
    [
        ("github__creat_isue", "github__create_issue"),
        ("create_issue", "github__create_issue"),
        ("GitHub.createIssue", "github__create_issue"),
        ("mcp__pillion__jira__close_ticket", "jira__close_ticket"),
        ("x" * 8000, None),
        ("bake_bread", None),
        ("", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_nearest_name_is_suggested_first(wrong, first):
    known = ["github__create_issue_comment", "github__create_issue", "jira__close_ticket"]
    assert next(iter(suggestions.nearest(wrong, known)), None) == first


async def test_other_work_runs_during_indexing_and_the_index_goes_with_its_list(monkeypatch):
    monkeypatch.setattr(shelves, "_TURN_SECONDS", -1)
    items = {f"t{n}": fields(tool(f"t{n}")) for n in range(20)}
    catalog = Catalog(listing.TOOLS, items, "one", 59, True)
    shelf, sizes = shelves.of(catalog, Grant(ServerConfig("one")), is_prefixed=True), set()
    while not shelf.filling.done():
        sizes.add(shelf.segment.size)
        await asyncio.sleep(0)
    assert sizes == set(range(21))
    remains = weakref.ref(shelf)
    del shelf, catalog
    gc.collect()
    assert remains() is None
