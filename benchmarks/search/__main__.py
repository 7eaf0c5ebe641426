"""`python -m benchmarks.search FOLDER`: how often search finds the right tool, and its cost."""

import os
import statistics
import sys
from pathlib import Path
from typing import Any

import click
import uvloop

from benchmarks import report
from benchmarks.programs import CORES
from benchmarks.search import contenders, dataset
from benchmarks.search.contenders import Answer
from benchmarks.search.dataset import Lists, Query
from benchmarks.targets import Target
from pillion_core.errors import PillionError
from pillion_core.mcp import names, wire

MANY = 5000
ALL, HELD_OUT = "All", "Held out (odd lines)"
# Whoever changes the ranking may look at the even lines of queries.jsonl, and no others.
PARTS = {"Seen in development (even lines)": slice(1, None, 2), HELD_OUT: slice(0, None, 2)}


async def measure_recall(lists: Lists, queries: list[Query]) -> dict[str, Any]:
    texts = [each.query for each in queries]
    async with contenders.pillion(lists) as proxy:
        sizes = [len(wire.encode(await proxy.listed(mode))) for mode in ("disabled", "enabled")]
        ours = [await proxy.search(text) for text in texts]
    theirs = contenders.fastmcp(lists, texts)
    recall = {
        name: {
            "queries": len(queries[part]),
            "pillion": _hits(queries[part], ours[part]),
            "fastmcp": _hits(queries[part], theirs[part]),
        }
        for name, part in {**PARTS, ALL: slice(None)}.items()
    }
    return {"tools": sum(map(len, lists.values())), "list_bytes": sizes, "recall": recall}


async def measure_cost(many: Lists, texts: list[str]) -> dict[str, Any]:
    async with contenders.pillion(many) as proxy:
        indexing, stall = await proxy.first_search()
        seconds = [(await proxy.search(text))[1] for text in texts * 3]
    return {
        "servers": len(many),
        "median_ms": 1000 * statistics.median(seconds),
        "p95_ms": 1000 * statistics.quantiles(seconds, n=20)[-1],
        "indexing_ms": 1000 * indexing,
        "stall_ms": 1000 * stall,
        "index_mib": await contenders.index_mebibytes(many),
    }


async def measure(lists: Lists, queries: list[Query], count: int) -> dict[str, Any]:
    texts = [each.query for each in queries]
    shapes = [dataset.multiplied(lists, count, as_servers=choice) for choice in (False, True)]
    peer = [seconds for _, seconds in contenders.fastmcp(shapes[0], texts[:5])]
    return await measure_recall(lists, queries) | {
        "many": count,
        "costs": [await measure_cost(many, texts) for many in shapes],
        "fastmcp_median_ms": 1000 * statistics.median(peer),
    }


def _hits(queries: list[Query], answers: list[Answer]) -> int:
    wanted = (names.prefixed(each.server, each.tool) for each in queries)
    return sum(name in found[:5] for name, (found, _) in zip(wanted, answers, strict=True))


def targets(result: dict[str, Any]) -> list[Target]:
    every, held_out = result["recall"][ALL], result["recall"][HELD_OUT]
    ours, theirs = (held_out["queries"] - held_out[name] for name in ("pillion", "fastmcp"))
    return [
        Target("Percent of queries missed", 100 - 100 * every["pillion"] / every["queries"], 30),
        Target("Held-out queries missed, which must be fewer than FastMCP's", ours, theirs - 1),
        Target("Bytes of the first list", result["list_bytes"][1], 4000),
        Target("Median ms for a search", max(each["median_ms"] for each in result["costs"]), 10),
        Target("MiB of the index", max(each["index_mib"] for each in result["costs"]), 15),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    recall = [
        (name, part["queries"], *(_share(part[who], part) for who in ("pillion", "fastmcp")))
        for name, part in result["recall"].items()
    ]
    whole, first = result["list_bytes"]
    costs = {
        "A search, median ms": "median_ms",
        "A search, 95th percentile ms": "p95_ms",
        "The first search, which indexes, ms": "indexing_ms",
        "The slowest other request meanwhile, ms": "stall_ms",
        "The index at its peak, MiB": "index_mib",
    }
    head = [f"{result['many']:,} tools", *(f"In {c['servers']} servers" for c in result["costs"])]
    rows = [(name, *(each[key] for each in result["costs"])) for name, key in costs.items()]
    return {
        "search-recall": report.table(("Queries", "Number", "Pillion", "FastMCP's BM25"), recall)
        + f"\n\nWith search the list has {first:,} bytes, and without it {whole:,}.",
        "search-cost": report.table(head, rows)
        + f"\n\nFastMCP's search takes {report.figure(result['fastmcp_median_ms'])} ms at the "
        f"median. Measured on {report.machine()}.",
    }


def _share(hits: int, part: dict[str, int]) -> str:
    return f"{hits} ({hits / part['queries']:.0%})"


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--quick", is_flag=True, help="A tenth of the tools, and leaves the docs alone.")
def main(folder: Path, quick: bool) -> None:
    """Measures tool search beside FastMCP's, and rewrites the figures in docs/tool-search.md.

    FOLDER holds tools.json.gz and queries.jsonl, which that page describes.
    """
    os.sched_setaffinity(0, CORES[:1])
    try:
        result = uvloop.run(measure(*dataset.read(folder), MANY // 10 if quick else MANY))
    except PillionError as error:
        raise click.ClickException(str(error)) from None
    click.echo("\n\n".join([*blocks(result).values(), report.target_table(targets(result))]))
    if not quick:
        report.publish("search", result, blocks(result))
    sys.exit(not all(target.is_met for target in targets(result)))


main()
