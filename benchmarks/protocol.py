"""What the load generator and the benchmark's servers agree on."""

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
# `write` declares itself unsafe to repeat. The rest are read-only.
TOOLS = ("read", "write", *(f"spare_{number}" for number in range(18)))


def expected_text(n: int, size: int, mark: str = "") -> str:
    return f"{n}:{mark}".ljust(size, "x")
