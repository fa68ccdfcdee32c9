"""`kerf diff` on two of nvFuser's run folders, against the time that cat needs to read them."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from .nvfuser_folders import write_folder
from .timing import Cost, median_seconds, run, show

TESTS = 1000
CHANGES = 100
ROUNDS = 7
TIME_TARGET = 4
# With four times the text. What grows is the list of cases.
MEMORY_TARGET = 1.25


def _measure(kerf: Path, top: Path, base: str, head: str, changed: int) -> tuple[list[Cost], list[Cost]]:
    files = [path.relative_to(top) for side in (base, head) for path in (top / side).rglob("*") if path.is_file()]
    os.sync()
    ours, cats = [], []
    for _ in range(ROUNDS):
        cats.append(run(["cat", *files], top))
        ours.append(run([kerf, "diff", base, head, "--out", "out"], top, status=1))
    totals = json.loads((top / "out/summary.json").read_text())["totals"]
    if totals["changed"] != changed or totals["added"] + totals["removed"] > 0:
        raise SystemExit(f"kerf diff got it wrong: {totals}")
    return ours, cats


def benchmark_diff(kerf: Path, top: Path, preamble: str) -> bool:
    def write_head(tests: int, text: str = preamble, first_variable: int = 2) -> None:
        shutil.rmtree(top / "head", ignore_errors=True)
        changed = range(CHANGES) if tests < TESTS else range(0, tests, tests // CHANGES)
        # Every kernel has another number, as after a test is added in front.
        write_folder(top / "head", text, tests, changed, first_kernel=2, first_variable=first_variable)

    def show_time(measure: str, costs: tuple[list[Cost], list[Cost]], target: float | None) -> bool:
        return show(measure, median_seconds(costs[0]), median_seconds(costs[1]), "s", target)

    write_folder(top / "small", preamble, TESTS // 4)
    write_head(TESTS // 4)
    small, _ = _measure(kerf, top, "small", "head", CHANGES)

    write_folder(top / "base", preamble, TESTS)
    write_head(TESTS)
    costs = _measure(kerf, top, "base", "head", CHANGES)
    met = show_time(f"kerf diff over cat: {TESTS:,} tests, {CHANGES} changes", costs, TIME_TARGET)
    peaks = [max(cost.peak_megabytes for cost in side) for side in (costs[0], small)]
    met &= show(
        f"  peak memory over that for {TESTS // 4} tests with as many changes", peaks[0], peaks[1], "MB", MEMORY_TARGET
    )
    show_time("  their cuda/ as plain dump folders", _measure(kerf, top, "base/cuda", "head/cuda", 1), None)

    write_head(TESTS, preamble + "__device__ int unused() { return 0; }\n")
    met &= show_time("  with a new helper in the preamble", _measure(kerf, top, "base", "head", CHANGES), TIME_TARGET)
    write_head(TESTS, first_variable=3)
    met &= show_time("  with all variables renumbered", _measure(kerf, top, "base", "head", CHANGES), TIME_TARGET)
    return met
