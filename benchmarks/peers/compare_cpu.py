"""Times Kerf's CPU kernels, eager PyTorch, torch.compile and a plain copy in one process, and prints tables."""

from __future__ import annotations

import argparse
import functools
import math
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.utils import fresh_cache

from . import cpu_products
from .bridge import Bridge, Call
from .errors import PeerError, exit_with
from .graph import BYTES, Graph, parse_graph
from .kerfc import Kerfc
from .torch_forms import DENSE_FORMS, FORMS, IRREGULAR_FORMS, Form, Tensors
from .torch_translation import torch_type
from .workloads import Case, Workload, load_workloads

# Kerf is called from C++ and writes outputs that it is given. PyTorch is called from Python, which is part of its time.
# The copy moves as many bytes as the workload, and is the faster of `copy_` and a memcpy on all threads.
SIZES = {"cache": 4 << 20, "memory": 256 << 20}  # bytes of the largest tensor
SMALL_ELEMENTS = 16
LEAST_BATCH_SECONDS = 0.005
# PyTorch rounds to bf16 after each op, and Kerf once. This only shows that both compute the same thing.
AGREEMENT = {"f32": 1e-4, "bf16": 2e-2, "f16": 3e-3}

Repeat = Callable[[int], object]


@functools.cache
def _noise() -> torch.Tensor:
    return torch.randn(1_000_003)


def _input(graph: Graph, case: Case, name: str) -> torch.Tensor:
    value = graph.values[name]
    dtype = getattr(torch, torch_type(value.dtype))
    if not dtype.is_floating_point:
        return FORMS[case.workload.family].integers(case.sizes, value.shape).to(dtype)
    # Drawing so many numbers would take longer than all the timings.
    count, noise = math.prod(value.shape), _noise().roll(graph.inputs.index(name) * 7919).to(dtype)
    values = noise.repeat(count // len(noise) + 1)[:count].view(value.shape)
    return values.abs() + 0.5 if name in case.workload.restricted_inputs else values


@dataclass
class Contest:
    name: str
    form: Form
    function: Callable[..., Tensors]
    inputs: list[torch.Tensor]
    outputs: list[torch.Tensor]  # Kerf's
    updated: list[int]  # among the inputs
    kerf: Call

    def repeated(self, function: Callable[..., Tensors]) -> Repeat:
        def repeat(times: int) -> None:
            for _ in range(times):
                function(*self.inputs)

        return repeat

    def compiled(self) -> Callable[..., Tensors]:
        torch.compiler.reset()
        function: Callable[..., Tensors] = torch.compile(self.function, fullgraph=True, dynamic=False)
        return function

    def check(self, peer: Callable[..., Tensors], tolerance: float) -> None:
        inputs = [tensor.clone() if at in self.updated else tensor for at, tensor in enumerate(self.inputs)]
        self.kerf(1)
        pairs = [
            *zip(self.outputs, peer(*inputs), strict=True),
            *((self.inputs[at], inputs[at]) for at in self.updated),
        ]
        for ours, theirs in pairs:
            if self.form.has_ties and not ours.is_floating_point():
                continue
            ours, theirs = (one.flatten()[:: max(one.numel() // 100_003, 1)].double() for one in (ours, theirs))
            if not (error := float((ours - theirs).norm() / theirs.norm())) <= tolerance:
                raise PeerError(f"{self.name}: Kerf and torch.compile differ by {error:.2g} of the result")


@dataclass(frozen=True)
class Runner:
    kerfc: Kerfc
    bridge: Bridge
    workloads: list[Workload]
    rounds: int

    @contextmanager
    def contest(self, workload: Workload, elements: int) -> Iterator[Contest]:
        form = FORMS[workload.family]
        case = Case(workload, form.sizes(elements))
        graph = parse_graph(self.kerfc.graph(workload), case.sizes)
        inputs = [_input(graph, case, name) for name in graph.inputs]
        results = [graph.values[name] for name in graph.outputs]
        outputs = [torch.empty(one.shape, dtype=getattr(torch, torch_type(one.dtype))) for one in results]
        with self.bridge.open(workload, inputs, outputs) as call:
            yield Contest(
                case.name, form, form.of(workload), inputs, outputs, list(map(graph.inputs.index, graph.updates)), call
            )

    def race(self, contenders: dict[str, Repeat]) -> dict[str, float]:
        """The median seconds of a call. They take turns, so that the machine's moods reach all alike."""
        # A single thread waits for no other, so its own time can leave out the turns of other programs.
        clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
        batches = dict.fromkeys(contenders, 1)
        for name, repeat in contenders.items():
            repeat(1)
            while _seconds(repeat, batches[name], clock) < LEAST_BATCH_SECONDS:
                batches[name] *= 4
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name, repeat in contenders.items():
                if batches[name] > 1:
                    repeat(1)  # The one before has had the caches.
                times[name].append(_seconds(repeat, batches[name], clock) / batches[name])
        return {name: statistics.median(samples) for name, samples in times.items()}

    def steady_times(self, workload: Workload, size: int) -> dict[str, float]:
        with self.contest(workload, size // BYTES[workload.dtype]) as contest:
            compiled = contest.compiled()
            contest.check(compiled, AGREEMENT[workload.dtype])
            source = torch.ones(sum(tensor.nbytes for tensor in contest.inputs + contest.outputs) // 8)
            target = torch.ones_like(source)
            return self.race(
                {
                    "kerf": contest.kerf,
                    "eager": contest.repeated(contest.function),
                    "compiled": contest.repeated(compiled),
                    "copy_": contest.repeated(lambda *_: (target.copy_(source),)),
                    "memcpy": lambda times: self.bridge.copy(target, source, times),
                    "fresh": lambda times: contest.kerf(times, fresh=True),
                }
            )


def _seconds(repeat: Repeat, times: int, clock: Callable[[], float] = time.perf_counter) -> float:
    begun = clock()
    repeat(times)
    return clock() - begun


def _row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def _header(*titles: str) -> None:
    print()
    _row(*titles)
    print("|---" * len(titles) + "|")


def report_speed(runner: Runner) -> None:
    _header("Workload", "Size", "Kerf, ms", "Eager", "torch.compile", "Copy", "Speed", "Over copy", "Fresh over reused")
    speeds, over_copy = {}, {}
    for workload in runner.workloads:
        for size, size_bytes in SIZES.items():
            times = runner.steady_times(workload, size_bytes)
            name, kerf, copy = f"{workload.name} at {size} size", times["kerf"], min(times["copy_"], times["memcpy"])
            speeds[name] = min(times["eager"], times["compiled"]) / kerf
            if size == "memory" and FORMS[workload.family].against_copy:
                over_copy[name] = kerf / copy
            milliseconds = (f"{1e3 * one:.3g}" for one in (kerf, times["eager"], times["compiled"], copy))
            _row(workload.name, size, *milliseconds, speeds[name], kerf / copy, times["fresh"] / kerf)
    for title, forms in (("Dense families", DENSE_FORMS), ("Irregular families", IRREGULAR_FORMS)):
        if own := {name: speed for name, speed in speeds.items() if name.partition("/")[0] in forms}:
            least, mean = min(own, key=own.__getitem__), statistics.geometric_mean(own.values())
            print(f"\n{title}, speed over the faster peer: {mean:.2f} in the geometric mean.")
            print(f"The least is {own[least]:.2f}, for {least}.")
    if over_copy:
        most = max(over_copy, key=over_copy.__getitem__)
        print(f"Row norms, softmax and sums take up to {over_copy[most]:.2f} times a copy's time, for {most}.")


def report_first_calls(runner: Runner) -> None:
    _header("Workload", "Kerf, s", "torch.compile, s", "Ratio")
    # This pays for PyTorch's imports and its precompiled header, which it keeps outside the cache.
    with fresh_cache():
        torch.compile(lambda x: x.cos().sum())(torch.ones(64))
    for workload in runner.workloads:
        if workload.dtype != "f32":
            continue
        with runner.contest(workload, SIZES["cache"] // 4) as contest, fresh_cache():
            ours, theirs = _seconds(contest.kerf, 1), _seconds(contest.repeated(contest.compiled()), 1)
        _row(workload.name, ours, theirs, ours / theirs)


def report_small_calls(runner: Runner) -> None:
    _header("Workload", "Kerf from C++, ns", "Eager, ns", "Ratio")
    for workload in runner.workloads:
        if (
            workload.dtype != "f32"
            or workload.family in IRREGULAR_FORMS
            or 0 in FORMS[workload.family].sizes(SMALL_ELEMENTS).values()
        ):
            continue
        with runner.contest(workload, SMALL_ELEMENTS) as contest:
            times = runner.race({"kerf": contest.kerf, "eager": contest.repeated(contest.function)})
        _row(workload.name, round(1e9 * times["kerf"]), round(1e9 * times["eager"]), times["kerf"] / times["eager"])


# In this order, since a first call must find Kerf's cache empty.
def report_products(runner: Runner) -> None:
    _header("Product or attention", "Kerf, ms", "PyTorch", "Copy", "Over PyTorch", "Over copy")
    for name in cpu_products.PRODUCTS + cpu_products.ATTENTIONS:
        with cpu_products.contenders(runner.bridge, name, AGREEMENT["f32"]) as contenders:
            kerf, library, copy = runner.race(contenders).values()
        _row(name, *(f"{1e3 * one:.3g}" for one in (kerf, library, copy)), kerf / library, kerf / copy)


REPORTS = {
    "first-call": report_first_calls,
    "small-call": report_small_calls,
    "speed": report_speed,
    "products": report_products,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/compare_cpu.sh", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--measure", choices=REPORTS, action="append", help="by default, all")
    parser.add_argument("--filter", default="", help="a regular expression for names like layer_norm/bf16")
    parser.add_argument("--families", choices=("all", "dense", "irregular"), default="all")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if not pick_vec_isa():
        raise PeerError("torch.compile found no vector instructions that work, so it would write scalar code")
    suite = {workload.name: workload for workload in load_workloads()}
    forms = {"all": FORMS, "dense": DENSE_FORMS, "irregular": IRREGULAR_FORMS}[options.families]
    # In f32 and one half type.
    names = [
        name
        for family in forms
        for name in [f"{family}/{dtype}" for dtype in AGREEMENT if f"{family}/{dtype}" in suite][:2]
    ]
    if not (workloads := [suite[name] for name in names if re.search(options.filter, name)]):
        raise PeerError(f"no workload matches '{options.filter}'; there are {', '.join(names)}")
    print(f"PyTorch {torch.__version__} with {pick_vec_isa()}, and {torch.get_num_threads()} threads for all.")

    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["KERF_CACHE"] = cache
        bridge = Bridge(options.build / "lib/libkerf_bridge.so")
        runner = Runner(Kerfc(options.build / "bin/kerfc"), bridge, workloads, max(options.rounds, 1))
        for name, report in REPORTS.items():
            if name in (options.measure or REPORTS):
                report(runner)
    return 0


if __name__ == "__main__":
    exit_with(main)
