"""Inputs for a case as PyTorch's tensors, and what Kerf makes of them."""

from __future__ import annotations

import ast
import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from .errors import PeerError
from .graph import Graph, Value, parse_graph
from .kerfc import Json, Kerfc
from .torch_translation import torch_type, translate
from .workloads import Case, Workload

Function = Callable[..., Sequence[torch.Tensor]]
Rand = Callable[[list[int], int], torch.Tensor]

# Both sides compute in f32, in different orders, and may then round to neighbouring half values.
TOLERANCE = {"f16": 2**-10, "bf16": 2**-7, "f8e4m3": 2**-3, "f8e5m2": 2**-2}
F32_TOLERANCE = 4e-5
# What a peer may assume of an input, beyond the workload's formula.
VALID_INPUTS = {"softmax_inner_backward": {"y": functools.partial(torch.softmax, dim=1)}}
# As peaked as a model's. Among flat ones, the last kept probability is the difference of two far larger sums.
VALID_INPUTS["top_p_sampling"] = {"logits": functools.partial(torch.mul, other=4)}


def translation(graph: Graph, case: Case, device: str, rand: Rand) -> Function:
    scope: Json = {"torch": torch, "device": device, "rand": rand}
    exec(translate(graph, case.sizes, case.workload.scalars), scope)
    function: Function = scope["fusion"]
    return function


def calls_of(graph: Graph, *ops: str) -> list[tuple[Value, ast.Call]]:
    defined = ((value, value.expression) for value in graph.values.values())
    return [(value, call) for value, call in defined if isinstance(call, ast.Call) and ast.unparse(call.func) in ops]


def random_input(graph: Graph, case: Case, name: str) -> torch.Tensor:
    value = graph.values[name]
    dtype = getattr(torch, torch_type(value.dtype))
    if not dtype.is_floating_point:
        lookups = [call.args for _, call in calls_of(graph, "gather", "index_select", "scatter", "scatter_add")]
        extents = [graph.values[ast.unparse(table)].shape[ast.literal_eval(axis)] for table, axis, *_ in lookups]
        return torch.randint(2 if value.dtype == "bool" else min(extents or case.sizes.values()), value.shape).to(dtype)
    values = torch.rand(value.shape) + 0.5 if name in case.workload.restricted_inputs else torch.randn(value.shape)
    return values.to(dtype)


class Sample:
    """A small case, with random inputs and the results of `kerfc run`."""

    def __init__(self, kerfc: Kerfc, case: Case, kerf_device: str) -> None:
        self._kerfc, self._device = kerfc, kerf_device
        self.graph = parse_graph(kerfc.graph(case.workload), case.sizes)
        torch.manual_seed(0)
        self.inputs = {name: random_input(self.graph, case, name) for name in self.graph.inputs}
        for name, make_valid in VALID_INPUTS.get(case.workload.family, {}).items():
            self.inputs[name] = make_valid(self.inputs[name])
        self._expected = self._run(case, self.inputs, [*self.graph.outputs, *self.graph.updates])

    def rand(self, shape: list[int], seed: int) -> torch.Tensor:
        """Kerf's own random numbers."""
        case = Case(Workload("rand", "f32", f"r = rand({shape}, {seed})\noutput r"), {})
        return torch.from_numpy(self._run(case, {}, ["r"])["r"])

    def check(self, results: dict[str, torch.Tensor], slack: float = 0) -> None:
        """`slack` is a further share of a tensor's scale, for a function that rounds on the way."""
        # Each side may round a softmax's weights before or after it normalises them.
        products = calls_of(self.graph, "matmul") if calls_of(self.graph, "exp") else []
        slack += 2 * TOLERANCE.get(products[-1][0].dtype, 0) if len(products) > 1 else 0
        for name, result in results.items():
            if name not in self._expected:
                continue
            got, wanted = result.double().numpy(), self._expected[name].astype(float)
            scale = abs(wanted) + np.sqrt(np.mean(wanted**2))
            rounding = TOLERANCE.get(self.graph.values[name].dtype, 0) * (abs(wanted) + 2**-14)
            if got.shape != wanted.shape:
                raise PeerError(f"{name} has the shape {got.shape} in PyTorch, and {wanted.shape} in Kerf")
            if not np.all(abs(got - wanted) <= rounding + (F32_TOLERANCE + slack) * scale):
                raise PeerError(f"{name} differs between PyTorch and Kerf by up to {abs(got - wanted).max():g}")

    def _run(self, case: Case, inputs: dict[str, torch.Tensor], names: list[str]) -> Json:
        with tempfile.TemporaryDirectory() as folder:
            files, out = [Path(folder, f"{name}.npy") for name in inputs], Path(folder, "out")
            for file, tensor in zip(files, inputs.values(), strict=True):
                is_foreign = tensor.dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)
                np.save(file, (tensor.float() if is_foreign else tensor).numpy())
            self._kerfc.run(case, self._device, files, out)
            return {name: np.load(out / f"{name}.npy") for name in names}
