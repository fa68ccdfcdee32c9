"""Compares Kerf's products and attention with Triton's best configuration, by the emulator's estimates.

Results are kept. Triton runs again only if it, its kernels or the emulator changed, and Kerf where its kernels did.
Exit status: 0 the targets hold, 1 one is missed, 2 an error, such as a wrong result from Triton.
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import os
import statistics
import tempfile
from dataclasses import asdict, dataclass, fields
from importlib.metadata import version
from pathlib import Path

from peers.errors import exit_with
from peers.kerfc import Json, Kerfc
from peers.workloads import Case, select, suite_cases
from survey.bench import Bench, Results
from survey.copies import copy_time_us

CASES = (
    "linear_gelu/f16/M=8192/K=768/N=3072",
    "linear_residual/bf16/M=2048/K=4096/N=4096",
    "linear_backward_input/f16/M=8192/N=3072/K=768",
    "linear_backward_weights/bf16/M=8192/N=768/K=768",
    "linear_backward_weights/bf16/M=2048/N=4096/K=4096",
    "gated_pair/bf16/M=1024/K=4096/N=14336",
    "linear_i8_weights/f16/M=2048/K=4096/N=4096",
    "linear_i8/bf16/M=2048/K=4096/N=4096",
    "linear_gelu/f16/M=8/K=768/N=3072",
    "linear_residual/bf16/M=1/K=14336/N=4096",
    "gated_pair/bf16/M=8/K=4096/N=14336",
    "linear_i8_weights/f16/M=8/K=4096/N=14336",
    "attention/f16/B=16/H=12/S=128/T=128/D=64",
    "attention/f16/B=16/H=12/S=512/T=512/D=64",
    "attention/f16/B=2/H=16/S=2048/T=2048/D=128",
    "attention/f16/B=16/H=8/S=4/T=4096/D=128",
    "attention_causal/f16/B=8/H=12/S=1024/D=64",
    "attention_causal/bf16/B=1/H=32/S=2048/D=128",
)
MEAN_TARGET, WORST_TARGET = 1.0, 1.15
# A product of so few rows should take little longer than a copy of its bytes.
FEW_ROWS, COPY_TARGET = 8, 1.15


@dataclass(frozen=True)
class Row:
    case: str
    kerf_us: float
    kerf_bound: str
    bank_conflicts: int
    spill_bytes: int
    copy_us: float | None
    triton_us: float
    triton_bound: str
    configuration: str

    def __str__(self) -> str:
        over_copy = f", {self.kerf_us / self.copy_us:.2f} of a copy" if self.copy_us else ""
        return (
            f"{self.case:<52}{self.kerf_us / self.triton_us:6.2f}  Kerf {self.kerf_us} us ({self.kerf_bound}"
            f"{over_copy}, {self.bank_conflicts} conflicts, {self.spill_bytes} bytes spilled); "
            f"Triton {self.triton_us} us ({self.triton_bound}; {self.configuration})"
        )


def triton_times(kerfc: Path, results: Results, device: str, case: Case) -> Json:
    """The profile of each configuration that fits the device."""

    def run() -> Json:
        # Importing PyTorch takes seconds, and asks for the device, which the command line chooses.
        from .triton_peer import profile_configurations

        return profile_configurations(Kerfc(kerfc), device, case)

    files = [kerfc.parent.parent / "lib/emulator/libcuda.so.1", *sorted(Path(__file__).parent.glob("triton_*.py"))]
    files += [Path(device)] if Path(device).is_file() else []
    words = [version("triton"), device, case.name, os.environ.get("KERF_EMU_SAMPLE", "")]
    return results.get(hashlib.sha1(b"".join(map(Path.read_bytes, files)) + repr(words).encode()).hexdigest(), run)


def compare(bench: Bench, device: str, case: Case, tried: Json) -> Row:
    own, best = bench.profile(case, device), min(tried, key=lambda name: tried[name]["time_us"])
    has_few_rows = case.sizes.get("M", FEW_ROWS + 1) <= FEW_ROWS
    return Row(
        case.name,
        round(own["time_us"], 2),
        own["bound"],
        int(own["bank_conflicts"]),
        int(own["spill_bytes"]),
        round(copy_time_us(bench, device, own["ideal_bytes"]), 2) if has_few_rows else None,
        round(tried[best]["time_us"], 2),
        tried[best]["bound"],
        best,
    )


def _verdict(text: str, is_met: bool) -> bool:
    print(f"{text}: {'met' if is_met else 'MISSED'}")
    return is_met


def summarize(rows: list[Row]) -> bool:
    verdicts = []
    for title, is_attention in (("Products", False), ("Attention", True)):
        own = [row for row in rows if row.case.startswith("attention") == is_attention]
        if ratios := {row.case: row.kerf_us / row.triton_us for row in own}:
            mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.__getitem__)
            text = (
                f"{title} over Triton: geometric mean {mean:.3f} of {len(own)} (target {MEAN_TARGET}), "
                f"worst {ratios[worst]:.2f} (target {WORST_TARGET}) for {worst}"
            )
            verdicts.append(_verdict(text, mean <= MEAN_TARGET and ratios[worst] <= WORST_TARGET))
    if over_copy := [row.kerf_us / row.copy_us for row in rows if row.copy_us]:
        text = f"Products of up to {FEW_ROWS} rows over a copy: worst {max(over_copy):.2f} (target {COPY_TARGET})"
        verdicts.append(_verdict(text, max(over_copy) <= COPY_TARGET))
    conflicts, spills = sum(row.bank_conflicts > 0 for row in rows), sum(row.spill_bytes > 0 for row in rows)
    verdicts.append(_verdict(f"Cases with bank conflicts {conflicts}, with spills {spills}", not conflicts + spills))
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/compare_products.sh", description=__doc__)
    add = parser.add_argument
    add("--kerfc", type=Path, default="build/bin/kerfc", help="use this one and its emulator, and build nothing")
    add("--device", default="h100", help="a built-in device or a device file; by default %(default)s")
    add("--filter", default="", metavar="REGEX", help="only the cases that match")
    add("--configurations", action="store_true", help="list the time of each of Triton's")
    add("--results", type=Path, metavar="FILE", help="where results are kept (products.jsonl in the cache)")
    add("--csv", type=Path, metavar="FILE", help="also write the rows to this file")
    options = parser.parse_args()
    device = os.environ["KERF_EMU_DEVICE"] = options.device.removeprefix("emu:")
    suite = {case.name: case for case in suite_cases()}
    cases = select([suite[name] for name in CASES], options.filter)
    kerfc, results = options.kerfc.resolve(), Results(options.results, reuses=True)
    print(f"Estimated on the emulated {device}, not measured: Kerf's time over that of Triton {version('triton')}.")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(kerfc, Path(scratch), results)
        for case in cases:
            tried = triton_times(kerfc, results, device, case)
            rows.append(compare(bench, f"emu:{device}", case, tried))
            print(rows[-1], flush=True)
            for name, profile in tried.items() if options.configurations else ():
                print(f"  {profile['time_us']:9.2f} us  {profile['bound']:<14}{name}")
    if options.csv:
        with options.csv.open("w") as file:
            writer = csv.DictWriter(file, [field.name for field in fields(Row)], lineterminator="\n")
            writer.writeheader()
            writer.writerows(map(asdict, rows))
    return 0 if summarize(rows) else 1


exit_with(main)
