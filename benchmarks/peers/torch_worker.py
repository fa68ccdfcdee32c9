"""The one process that imports PyTorch: checks translations against Kerf, or times them under torch.compile."""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from .errors import PeerError, exit_with
from .graph import Graph, parse_graph
from .kerfc import Json, Kerfc
from .torch_translation import torch_type, translate
from .workloads import Case, Workload, suite_cases

Function = Callable[..., list[torch.Tensor]]
Rand = Callable[[list[int], int], torch.Tensor]

# As in kerf_bench.
SAMPLES, FLUSH_FACTOR = 21, 8
# Python takes longer than Kerf to queue a call, so the GPU is kept busy for longer.
FLUSHES = 6
# Both sides compute in f32, in different orders, and may then round to neighbouring half values.
TOLERANCE = {"f16": 2**-10, "bf16": 2**-7}
F32_TOLERANCE = 4e-5


def _function(graph: Graph, case: Case, device: str, rand: Rand) -> Function:
    scope: Json = {"torch": torch, "device": device, "rand": rand}
    exec(translate(graph, case.sizes, case.workload.scalars), scope)
    function: Function = scope["fusion"]
    return function


def _random_input(graph: Graph, case: Case, name: str) -> torch.Tensor:
    value = graph.values[name]
    dtype = getattr(torch, torch_type(value.dtype))
    if not dtype.is_floating_point:
        # An index is in range on an axis of any symbolic extent.
        return torch.randint(2 if value.dtype == "bool" else min(case.sizes.values()), value.shape).to(dtype)
    values = torch.rand(value.shape) + 0.5 if name in case.workload.restricted_inputs else torch.randn(value.shape)
    return values.to(dtype)


def check(kerfc: Kerfc, case: Case, kerf_device: str) -> None:
    """Compares the translation, run eagerly on the CPU, with `kerfc run`."""
    graph = parse_graph(kerfc.graph(case.workload), case.sizes)
    torch.manual_seed(0)
    inputs = {name: _random_input(graph, case, name) for name in graph.inputs}
    with tempfile.TemporaryDirectory() as folder:
        files, out = [Path(folder, f"{name}.npy") for name in inputs], Path(folder, "out")
        for file, tensor in zip(files, inputs.values(), strict=True):
            np.save(file, (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())
        kerfc.run(case, kerf_device, files, out)
        expected = {name: np.load(out / f"{name}.npy").astype(float) for name in [*graph.outputs, *graph.updates]}

        def kerfs_rand(shape: list[int], seed: int) -> torch.Tensor:
            kerfc.run(Case(Workload("rand", "f32", f"r = rand({shape}, {seed})\noutput r"), {}), kerf_device, [], out)
            return torch.from_numpy(np.load(out / "r.npy"))

        outputs = _function(graph, case, "cpu", kerfs_rand)(*inputs.values())

    results = inputs | dict(zip(graph.outputs, outputs, strict=True))
    for name, wanted in expected.items():
        got, dtype = results[name].double().numpy(), graph.values[name].dtype
        scale = abs(wanted) + np.sqrt(np.mean(wanted**2))
        allowed = TOLERANCE.get(dtype, 0) * (abs(wanted) + 2**-14) + F32_TOLERANCE * scale
        if got.shape != wanted.shape:
            raise PeerError(f"{name} has the shape {got.shape} in PyTorch, and {wanted.shape} in Kerf")
        if not np.all(abs(got - wanted) <= allowed):
            raise PeerError(f"{name} differs between PyTorch and Kerf by up to {abs(got - wanted).max():g}")


def _gpu_microseconds(call: Callable[[], object], device: str) -> float:
    l2_bytes = torch.cuda.get_device_properties(device).L2_cache_size
    flush = torch.empty(FLUSH_FACTOR * l2_bytes // 4, dtype=torch.int32, device=device)
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times = []
    for _ in range(SAMPLES):
        for _ in range(FLUSHES):
            flush.zero_()
        start.record()
        call()
        stop.record()
        stop.synchronize()
        times.append(1000 * float(start.elapsed_time(stop)))
    return statistics.median(times)


def time_compiled(kerfc: Kerfc, case: Case, device: str) -> Json:
    graph = parse_graph(kerfc.graph(case.workload), case.sizes)
    values = [graph.values[name] for name in graph.inputs]
    # Zeros, as in kerf_bench.
    inputs = [torch.zeros(one.shape, dtype=getattr(torch, torch_type(one.dtype)), device=device) for one in values]
    torch.compiler.reset()
    function = _function(graph, case, device, lambda shape, _seed: torch.rand(shape, device=device))
    compiled = torch.compile(function, fullgraph=True, dynamic=False)
    compiled(*inputs)
    if device != "cpu":
        return {"time_us": _gpu_microseconds(lambda: compiled(*inputs), device), "time_source": "measured"}
    begun = time.perf_counter()
    compiled(*inputs)
    return {"cpu_time_us": 1e6 * (time.perf_counter() - begun), "sizes": case.sizes, "time_source": "cpu"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["check", "time"])
    parser.add_argument("names", nargs="+", help="workloads to check, or cases to time")
    parser.add_argument("--kerfc", type=Path, required=True)
    parser.add_argument("--device", required=True, help="for a check Kerf's device; for a timing cuda:N or cpu")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    kerfc, suite, answers = Kerfc(options.kerfc), suite_cases(), {}
    cases = {case.name: case for case in suite} | {case.workload.name: case for case in suite}
    for name in options.names:
        case = cases[name]
        small = [Case(case.workload, sizes) for sizes in case.workload.sizes("check")]
        if options.job == "time":
            answers[name] = time_compiled(kerfc, small[0] if options.device == "cpu" else case, options.device)
        else:
            for one in small:
                check(kerfc, one, options.device)
            answers[name] = {"outcome": "passed"}
    options.out.write_text(json.dumps(answers))
    return 0


if __name__ == "__main__":
    exit_with(main)
