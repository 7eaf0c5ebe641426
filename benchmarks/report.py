"""Stores a part's figures in results/, and writes its tables into the docs."""

import datetime
import json
import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.targets import Target
from pillion_core.errors import PillionError

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def machine() -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{os.cpu_count()} cores of {cpu[0] if cpu else platform.machine()}, {gibibytes:.0f} GiB, "
        f"Linux, Python {platform.python_version()}"
    )


def publish(part: str, result: Mapping[str, Any], blocks: Mapping[str, str]) -> None:
    """Replaces what stands between `<!-- NAME -->` and `<!-- /NAME -->`, for each block."""
    RESULTS.mkdir(exist_ok=True)
    stored = {"date": str(datetime.date.today()), "machine": machine(), "result": result}
    (RESULTS / f"{part}.json").write_text(json.dumps(_rounded(stored), indent=1) + "\n")
    for name, block in blocks.items():
        opening, closing = f"<!-- {name} -->\n", f"<!-- /{name} -->"
        file = next((page for page in DOCS.glob("*.md") if closing in page.read_text()), None)
        if file is None:
            raise PillionError(f"no page in docs/ has the markers of the block {name!r}")
        before, _, rest = file.read_text().partition(opening)
        file.write_text(f"{before}{opening}{block}\n{closing}{rest.partition(closing)[2]}")


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown. The first column names the row, and the rest are aligned as figures."""
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *rows]
    return "\n".join("| " + " | ".join(map(figure, line)) + " |" for line in lines)


def target_table(targets: Iterable[Target]) -> str:
    rows = [(t.what, t.value, t.at_most, "yes" if t.is_met else "**no**") for t in targets]
    return table(("Check", "Measured", "At most", "Met"), rows)


def figure(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)


def _rounded(value: Any) -> Any:
    return json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.5g}"))
