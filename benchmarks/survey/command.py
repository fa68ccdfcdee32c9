"""Ranks the suite's cases and random sizes by their time over a copy's and over `kerfc tune`'s best, and names what
bounds each. Exits with 1 unless all targets are met, and with 2 if a case fails.

A copy is no yardstick for products, which scripts/compare_products.sh compares instead.
Results are kept, so a run resumes where it stopped, and after an edit times only the cases whose kernels changed.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from peers.errors import PeerError
from peers.workloads import Case, load_workloads, select, suite_cases

from .bench import Bench, Results
from .cases import LARGE_BYTES, in_sampling_order, random_cases
from .copies import copy_time_us
from .report import Row, report, report_impossible

ROOT = Path(__file__).resolve().parents[2]
QUICK_SAMPLE = 100_000
EXAMPLES = """examples:
  %(prog)s --device emu:a100 --device emu:h100 --random 300 --large
  %(prog)s --filter '^layer_norm/' --sample 20 --tune 5"""


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is no whole number")
    return int(text)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--device", action="append", metavar="D", help="as kerfc's; may repeat (emu:h100)")
    add("--random", type=_count, default=0, metavar="N", help="add N cases of random sizes, of 16 MB to 2 GB")
    add("--seed", type=_count, default=1, help="of the random sizes and of the samples (1)")
    add("--no-suite", action="store_true", help="take only the random sizes")
    add("--large", action="store_true", help="leave out the cases under 16 MB, which no mean counts")
    add("--filter", default=".", metavar="REGEX", help="of names such as layer_norm/f16/M=8192/N=768")
    add("--sample", type=_count, metavar="N", help="take N of the cases, spread over the families")
    add("--tune", type=_count, default=0, metavar="N", help="also tune such a sample of N large ones")
    add("--trials", type=_count, default=200, metavar="N", help="as kerfc tune's (200)")
    add("--quick", action="store_true", help="let the emulator run a tenth of its usual sample of blocks")
    add("--top", type=_count, default=20, metavar="N", help="the rows of each ranking (20)")
    add("--csv", type=Path, metavar="FILE", help="write all rows")
    add("--jobs", type=_count, metavar="N", help="cases at a time (one a core on the emulator, else 1)")
    add("--results", type=Path, metavar="FILE", help="where results are kept (survey.jsonl in kerfc's build)")
    add("--fresh", action="store_true", help="reuse none of them")
    add("--peak", type=float, metavar="GB/s", help="only find cases that beat it, or move too little")
    add("--kerfc", type=Path, metavar="FILE", help="the program to use; by default it is built")
    return parser.parse_args()


def _chosen(bench: Bench, options: argparse.Namespace) -> tuple[list[Case], set[str]]:
    """In sampling order, and the names of the random ones."""
    workloads = [workload for workload in load_workloads() if not workload.has_products]
    drawn = random_cases(workloads, bench.shapes, options.random, options.seed)
    listed = [] if options.no_suite else [case for case in suite_cases() if case.workload in workloads]
    cases = {case.name: case for case in drawn + listed}
    if not cases:
        raise PeerError("--no-suite leaves no case without --random")
    matching = select(list(cases.values()), options.filter)
    if options.large:
        matching = [case for case in matching if bench.shapes(case.workload).ideal_bytes(case.sizes) >= LARGE_BYTES]
    chosen = list(itertools.islice(in_sampling_order(matching, options.seed), options.sample))
    if not chosen:
        raise PeerError("--large and --sample leave no case")
    return chosen, {case.name for case in drawn}


def _survey(bench: Bench, device: str, cases: list[Case], drawn: set[str], options: argparse.Namespace) -> list[Row]:
    """Leaves out the cases that fail, after naming them."""
    large = (case for case in cases if bench.shapes(case.workload).ideal_bytes(case.sizes) >= LARGE_BYTES)
    tuned = {case.name for case in itertools.islice(large, options.tune)}

    def row_of(case: Case) -> Row | PeerError:
        try:
            profile = bench.profile(case, device)
            row = Row(case, case.name in drawn, profile, bench.shapes(case.workload).input_bytes(case.sizes))
            if profile["ideal_bytes"] >= LARGE_BYTES and not options.peak:
                row.copy_us = copy_time_us(bench, device, profile["ideal_bytes"])
                row.tuned = bench.tune(case, device, options.trials) if case.name in tuned else None
            return row
        except PeerError as error:
            return error

    # Also shows at once whether the device opens.
    copy_time_us(bench, device, LARGE_BYTES)
    rows, clear = [], "\r\x1b[K" if sys.stderr.isatty() else ""
    pool = ThreadPoolExecutor(options.jobs or (len(os.sched_getaffinity(0)) if device.startswith("emu:") else 1))
    try:
        for done, (case, row) in enumerate(zip(cases, pool.map(row_of, cases), strict=True), 1):
            if isinstance(row, Row):
                rows.append(row)
            else:
                print(f"{clear}error: {case.name} on {device}: {row}", file=sys.stderr)
            if clear:
                bar = "#" * (24 * done // len(cases))
                print(f"{clear}[{bar:<24}] {done} of {len(cases)} on {device}", end="", file=sys.stderr, flush=True)
    finally:
        print(clear, end="", file=sys.stderr, flush=True)
        pool.shutdown(cancel_futures=True)
    return rows


def _write_csv(file: Path, rows: list[dict[str, str]]) -> None:
    with file.open("w", newline="") as out:
        writer = csv.DictWriter(out, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> int:
    options = _options()
    if not options.kerfc and subprocess.run([ROOT / "scripts/build.sh", "kerfc"], check=False).returncode != 0:
        return 2
    if options.quick:
        os.environ["KERF_EMU_SAMPLE"] = str(QUICK_SAMPLE)
    kerfc = (options.kerfc or ROOT / "build/bin/kerfc").resolve()
    results = Results(options.results or kerfc.parent.parent / "survey.jsonl", reuses=not options.fresh)
    status, table = 0, []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(kerfc, Path(scratch), results)
        cases, drawn = _chosen(bench, options)
        for at, device in enumerate(options.device or ["emu:h100"]):
            rows = _survey(bench, device, cases, drawn, options)
            if rows:
                print("\n" * (at > 0) + f"{len(rows)} cases on {device}; times are {rows[0].profile['time_source']}")
                holds = report_impossible(rows, 1e3 * options.peak) if options.peak else report(rows, options.top)
                status = max(status, 0 if holds else 1)
            if len(rows) < len(cases):
                print(f"\n{len(cases) - len(rows)} cases FAILED on {device}, and are in no figure")
                status = 2
            sys.stdout.flush()
            table += [{"device": device, "time source": row.profile["time_source"]} | row.fields() for row in rows]
    if options.csv and table:
        _write_csv(options.csv, table)
    return status
