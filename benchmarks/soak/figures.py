"""A soak's checks, and its tables for the docs."""

from collections import Counter
from typing import Any

from benchmarks.report import machine, table, target_table
from benchmarks.soak.run import UNEXPLAINED, WRONG
from benchmarks.targets import Target

MEMORY = "Memory in the last fifth over that in the second, of the process that grew most"


def targets(result: dict[str, Any]) -> list[Target]:
    outcomes, writes = Counter(result["outcomes"]), result["writes"]
    processes = result["processes"].values()
    gained = max(each["descriptors"][1] - each["descriptors"][0] for each in processes)
    return [
        Target("Calls left out for lack of time", result["planned"] - outcomes.total(), 0),
        Target("Wrong, crossed or missing answers", outcomes[WRONG], 0),
        Target("Failures with no fault to explain them", outcomes[UNEXPLAINED], 0),
        Target("Writes repeated", writes["repeated"], 0),
        Target("Writes confirmed but never made", writes["phantom"], 0),
        Target("Writes made, though the error ruled that out", writes["disowned"], 0),
        Target("Writes made against a rule, or with no approval", writes["unauthorized"], 0),
        Target("Credentials in answers, logs, status or metrics", sum(result["leaks"].values()), 0),
        Target("Internal errors in the logs", result["logged_faults"], 0),
        Target(MEMORY, max(each["mib"][-1] / each["mib"][1] for each in processes), 1.05),
        Target("Descriptors gained, by the process that gained most", gained, 0),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    events, calls = Counter(result["events"]), sum(result["outcomes"].values())
    summary = (
        f"{calls:,} calls made {result['writes']['made']:,} writes, among {events['faults']:,} "
        f"faults, {events['restarts']} restarts, {events['rotations']} rotations, "
        f"{events['reloads']} reloads, {events['clients']:,} clients that left and "
        f"{events['held']} calls held for approval. "
        f"They took {result['seconds'] / 60:.1f} minutes, "
        f"and {result['cpu_seconds'] / 60:.1f} minutes of CPU in all, on {machine()}."
    )
    processes = [
        (name, *each["mib"], "{} to {}".format(*each["descriptors"]))
        for name, each in result["processes"].items()
    ]
    head = ("Process", "MiB in the first fifth", "Second", "Third", "Fourth", "Last", "Descriptors")
    parts = (
        summary,
        target_table(targets(result)),
        table(("Outcome, or cause of failure", "Calls"), result["outcomes"].items()),
        table(head, processes),
    )
    return {"soak": "\n\n".join(parts)}
