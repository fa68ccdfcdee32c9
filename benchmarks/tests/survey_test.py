"""scripts/survey_suite.py and its parts. usage: survey_test.py KERFC [unittest's arguments]"""

import contextlib
import csv
import io
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from peers.workloads import Case, load_workloads, suite_cases
from survey.bench import COPY, Bench, Results
from survey.cases import LARGE_BYTES, in_sampling_order, random_cases
from survey.copies import copy_time_us
from survey.report import Row, report

KERFC = Path(sys.argv.pop(1)).resolve()
SCRIPT = Path(__file__).resolve().parents[2] / "scripts/survey_suite.py"
CASE = "swiglu/f16/M=2048/N=3072"


def row(over_copy: float, **profile: Any) -> Row:
    usual = {"time_us": over_copy, "time_source": "estimated", "bound": "dram", "schedulers": ["pointwise"]}
    counts = {
        "ideal_bytes": 100,
        "dram_bytes": 100,
        "spill_bytes": 0,
        "bank_conflicts": 0,
        "is_too_long_to_hold": False,
    }
    return Row(Case(COPY, {}), False, usual | counts | profile, input_bytes=50, copy_us=1)


class Survey(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.bench = Bench(KERFC, self.folder, Results(None, reuses=False))

    def survey(self, *flags: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """Through a kerfc that notes its commands in `log`."""
        wrapper = self.folder / "kerfc"
        if not wrapper.exists():
            wrapper.write_text(f'#!/bin/sh\necho "$1" >>"{self.folder}/log"\nexec "{KERFC}" "$@"\n')
            wrapper.chmod(0o700)
        (self.folder / "log").write_text("")
        command = [sys.executable, "-B", SCRIPT, "--kerfc", wrapper, "--results", "results", "--quick", *flags]
        return subprocess.run(
            command, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True, check=False
        )

    def commands(self) -> set[str]:
        return set((self.folder / "log").read_text().split())

    def test_random_sizes_are_seeded_large_and_legal(self) -> None:
        workloads = load_workloads()
        families = {workload.family for workload in workloads if workload.sizes()}
        cases = random_cases(workloads, self.bench.shapes, len(families), seed=7)
        self.assertEqual({case.workload.family for case in cases}, families)
        self.assertEqual(cases[:5], random_cases(workloads, self.bench.shapes, 5, seed=7))
        self.assertNotEqual(cases[:5], random_cases(workloads, self.bench.shapes, 5, seed=8))
        self.assertTrue(any(size % 2 for case in cases for size in case.sizes.values()))
        for case in cases:
            (self.folder / "f.fusion").write_text(case.workload.text)
            sizes = [f"--size={symbol}={value}" for symbol, value in case.sizes.items()]
            command = [KERFC, "explain", "f.fusion", "--device=emu:h100", *sizes]
            subprocess.run(command, cwd=self.folder, stdout=subprocess.DEVNULL, check=True)
        # These have a lookup and an update.
        for case in cases:
            if case.workload.family in ("index_select", "batch_norm"):
                ideal = self.bench.profile(case, "emu:h100")["ideal_bytes"]
                self.assertGreaterEqual(ideal, LARGE_BYTES)
                self.assertEqual(self.bench.shapes(case.workload).ideal_bytes(case.sizes), ideal)

    def test_a_sample_takes_every_family_before_one_again(self) -> None:
        cases = suite_cases()
        families = {case.workload.family for case in cases}
        order = list(in_sampling_order(cases, seed=1))
        self.assertEqual(sorted(case.name for case in order), sorted(case.name for case in cases))
        self.assertEqual({case.workload.family for case in order[: len(families)]}, families)

    def test_an_interpolated_copy_is_near_the_real_one(self) -> None:
        for elements in (2_300_000, 3_000_000, 50_000_000):
            exact = self.bench.profile(Case(COPY, {"N": elements}), "emu:h100")["time_us"]
            self.assertAlmostEqual(copy_time_us(self.bench, "emu:h100", 8 * elements) / exact, 1, delta=0.01)

    def test_it_times_only_what_changed(self) -> None:
        flags = ["--filter", f"^{CASE}$", "--csv", "rows.csv", "--tune", "1", "--trials", "1"]
        first = self.survey(*flags)
        self.assertIn(first.returncode, (0, 1), first.stderr)
        self.assertLessEqual({"profile", "tune"}, self.commands())
        (found,) = csv.DictReader((self.folder / "rows.csv").read_text().splitlines())
        self.assertEqual((found["case"], found["time source"]), (CASE, "estimated"))
        self.assertGreaterEqual(float(found["over best"]), 1)

        with (self.folder / "results").open("a") as results:
            results.write("\n" + json.dumps(["key", {"time_us": 1}])[:-3])
        self.assertEqual(self.survey(*flags).stdout, first.stdout)
        self.assertEqual(self.commands(), set())

        # Another compiler that gives the same kernels.
        with (self.folder / "kerfc").open("a") as wrapper:
            wrapper.write("# edited\n")
        self.assertEqual(self.survey(*flags).stdout, first.stdout)
        self.assertEqual(self.commands(), {"emit", "explain", "tune"})

        # The same script, but now it steers the case.
        wrapper_text = (self.folder / "kerfc").read_text()
        (self.folder / "kerfc").write_text(wrapper_text.replace("exec", "KERF_SET=vector_width=1 exec"))
        self.survey(*flags[:2])
        self.assertIn("profile", self.commands())

    def test_a_case_that_fails_is_status_2(self) -> None:
        done = self.survey("--filter", f"^{CASE}$", KERF_SET="threads=7")
        self.assertEqual(done.returncode, 2)
        self.assertIn(CASE, done.stderr)
        self.assertIn("1 cases FAILED", done.stdout)
        for flags in (
            ["--filter", "("],
            ["--filter", "nothing"],
            ["--no-suite"],
            ["--sample", "0"],
            ["--device", "tpu"],
        ):
            done = self.survey(*flags)
            self.assertEqual((done.returncode, done.stdout), (2, ""), flags)
            self.assertTrue(done.stderr.startswith("kerf: error: "), done.stderr)

    def test_no_miss_passes(self) -> None:
        good = [row(1.0)] * 20
        slow_tuned = row(1.0)
        slow_tuned.tuned = {"default_us": 1.2, "best_us": 1.0, "set": "threads=64"}
        for rows, verdict in [
            (good, None),
            ([row(1.11)] * 20, "MISSED"),
            ([*good, row(1.6)], "MISSED"),
            ([*good, row(1.6, bound="issue")], "UNCLEAR"),
            ([*good, row(1.6, dram_bytes=150, is_too_long_to_hold=True)], "UNCLEAR"),
            ([*good, row(1.4, dram_bytes=150)], "MISSED"),
            ([*good, row(0.7, dram_bytes=70)], "UNCLEAR"),
            ([*good, row(1.0, spill_bytes=4)], "MISSED"),
            ([*good, slow_tuned], "MISSED"),
        ]:
            with contextlib.redirect_stdout(io.StringIO()) as out:
                self.assertEqual(report(rows, top=1), verdict is None)
            self.assertEqual({word for word in ("MISSED", "UNCLEAR") if word in out.getvalue()}, {verdict} - {None})


if __name__ == "__main__":
    unittest.main()
