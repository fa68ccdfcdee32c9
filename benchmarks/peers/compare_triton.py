"""Compares Kerf's kernels with the Triton kernels of Inductor and of Liger, by the emulator's counters and estimates.

Exit status: 0 the targets hold, 1 one is missed, 2 an error, such as a wrong result from a peer.
"""

from __future__ import annotations

import argparse
import csv
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from importlib.metadata import version
from pathlib import Path

import torch

from .emulator import Emulator, upload
from .errors import PeerError, exit_with
from .graph import Graph, parse_graph
from .kerfc import Json, Kerfc
from .ranking import families_by_size
from .results import LARGE_BYTES
from .torch_samples import TOLERANCE, Rand, Sample, random_input
from .torch_translation import torch_type
from .workloads import Case, select, suite_cases

Candidates = dict[str, Callable[[], Sequence[torch.Tensor]]]

PEERS = ("Inductor", "Liger")
# For Kerf's estimated time over the faster peer's: speed-ups of 1.2 and 0.95.
MEAN_TARGET, WORST_TARGET = 0.833, 1.053
# Of the bytes that a case must move. Sampling loses a few percent; much less means that work was not counted.
LEAST_TRAFFIC = 0.85


@dataclass(frozen=True)
class Row:
    case: str
    compiler: str
    choice: str
    kernels: int
    estimated_us: float
    warp_instructions: int
    dram_bytes: int
    uncounted_ops: int = 0


def _row(case: Case, compiler: str, choice: str, launches: list[Json], uncounted_ops: int = 0) -> Row:
    time, instructions, dram = (
        sum(one[key] for one in launches) for key in ("time_us", "warp_instructions", "dram_bytes")
    )
    return Row(case.name, compiler, choice, len(launches), round(time, 2), int(instructions), int(dram), uncounted_ops)


def _candidates(peer: str, graph: Graph, case: Case, inputs: list[torch.Tensor], rand: Rand | None) -> Candidates:
    # Importing them asks for the device, which the command line chooses.
    from .inductor import inductor_peers
    from .liger import liger_peers

    return inductor_peers(graph, case, inputs, rand) if peer == "Inductor" else liger_peers(case, inputs, rand is None)


def check(kerfc: Kerfc, device: str, case: Case) -> None:
    """Runs every block of the peers' kernels, and compares their results with Kerf's."""
    sample = Sample(kerfc, case, f"emu:{device}")
    # Liger rounds some values on the way that the workloads do not, and Inductor skips some roundings.
    slack = TOLERANCE.get(case.workload.dtype, 0)
    for peer in PEERS:
        inputs = {name: upload(tensor) for name, tensor in sample.inputs.items()}
        for choice, call in _candidates(peer, sample.graph, case, list(inputs.values()), sample.rand).items():
            for name, tensor in inputs.items():
                tensor.copy_(sample.inputs[name])
            results = {name: inputs[name] for name in sample.graph.updates}
            results |= zip(sample.graph.outputs, call(), strict=False)
            try:
                sample.check({name: tensor.cpu() for name, tensor in results.items()}, slack)
            except PeerError as error:
                raise PeerError(f"{peer} with {choice} on {case.name}: {error}") from None


def _input(graph: Graph, case: Case, name: str) -> torch.Tensor:
    """Only indices need values, as they decide which memory is read."""
    value = graph.values[name]
    if value.dtype in ("i64", "i32"):
        return upload(random_input(graph, case, name))
    return torch.empty(value.shape, dtype=getattr(torch, torch_type(value.dtype)), device="cuda")


def compare(kerfc: Kerfc, emulator: Emulator, device: str, case: Case) -> list[Row]:
    """Kerf's row, and that of each peer's fastest candidate."""
    graph = parse_graph(kerfc.graph(case.workload), case.sizes)
    inputs = [_input(graph, case, name) for name in graph.inputs]
    own = kerfc.profile(case, f"emu:{device}")
    rows = [_row(case, "Kerf", "", own["kernels"])]
    for peer in PEERS:
        tried = []
        for choice, call in _candidates(peer, graph, case, inputs, None).items():
            if peer == "Inductor":
                emulator.profile(call)  # The first call tunes.
            tried.append(_row(case, peer, choice, emulator.profile(call), len(emulator.uncounted)))
            if tried[-1].dram_bytes < LEAST_TRAFFIC * min(own["ideal_bytes"], rows[0].dram_bytes):
                raise PeerError(f"{peer} with {choice} on {case.name} is counted as moving less than it must")
        rows += sorted(tried, key=lambda row: row.estimated_us)[:1]
    return rows


def _ratios(pairs: list[tuple[Row, Row]], measure: str) -> list[float]:
    return [getattr(own, measure) / getattr(peer, measure) for own, peer in pairs]


def summarize(cases: list[list[Row]]) -> bool:
    pairs = {peer: [(rows[0], row) for rows in cases for row in rows if row.compiler == peer] for peer in PEERS}
    fastest = pairs["the faster"] = [(own, min(rest, key=lambda row: row.estimated_us)) for own, *rest in cases]
    for peer, compared in pairs.items():
        for measure in ("estimated_us", "warp_instructions", "dram_bytes") if compared else ():
            ratios = _ratios(compared, measure)
            print(
                f"Kerf over {peer}, {measure}: geometric mean {statistics.geometric_mean(ratios):.3f} of {len(ratios)},"
                f" from {min(ratios):.2f} to {max(ratios):.2f} ({compared[ratios.index(max(ratios))][0].case})"
            )
    times = _ratios(fastest, "estimated_us")
    is_met = statistics.geometric_mean(times) <= MEAN_TARGET and max(times) <= WORST_TARGET
    print(f"Targets for time: mean at most {MEAN_TARGET}, none above {WORST_TARGET}:", "met" if is_met else "MISSED")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/compare_triton.sh", description=__doc__)
    add = parser.add_argument
    add("--kerfc", type=Path, default="build/bin/kerfc", help="use this one and its emulator, and build nothing")
    add("--device", default="h100", help="a built-in device or a device file; by default %(default)s")
    add("--filter", default="", metavar="REGEX", help="only the cases that match")
    add("--all", action="store_true", help="every case, not each family's median one of 16 MB or more")
    add("--csv", type=Path, metavar="FILE", help="also write the rows to this file")
    options = parser.parse_args()
    device = os.environ["KERF_EMU_DEVICE"] = options.device.removeprefix("emu:")
    from .inductor import tune_by

    # Inductor leaves products to cuBLAS, which cannot run here. scripts/compare_products.sh has them.
    cases = select([case for case in suite_cases() if not case.workload.has_products], options.filter)
    kerfc = Kerfc(options.kerfc)
    if not options.all:
        cases = [family[len(family) // 2] for family in families_by_size(kerfc, cases, LARGE_BYTES)]
        if not cases:
            raise PeerError("no case that matches has a tensor of 16 MB or more; --all takes any")
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "triton", "liger-kernel"))
    print(f"Estimated on the emulated {device}, not measured. {packages}.")
    results, checked, emulator = [], set(), Emulator()
    tune_by(emulator)
    with emulator:
        for case in cases:
            if case.workload not in checked:
                checked.add(case.workload)
                check(kerfc, device, Case(case.workload, case.workload.sizes("check")[0]))
            results.append(compare(kerfc, emulator, device, case))
            times = (
                f"{row.compiler} {row.estimated_us} us" + f" ({row.choice})" * bool(row.choice) for row in results[-1]
            )
            print(f"{case.name:<60} {', '.join(times)}", flush=True)
            if options.csv:
                with options.csv.open("w") as file:
                    writer = csv.DictWriter(file, [field.name for field in fields(Row)], lineterminator="\n")
                    writer.writeheader()
                    writer.writerows(asdict(row) for rows in results for row in rows)
    return 0 if summarize(results) else 1


if __name__ == "__main__":
    exit_with(main)
