"""The Triton kernels that Inductor generates for a workload, tuned by the emulator's estimates."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence

import torch
from torch._inductor import inductor_prims
from torch._inductor.runtime.benchmarking import register_benchmarker
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import _disable_current_modes

from .emulator import Emulator, upload
from .graph import Graph
from .torch_forms import FORMS
from .torch_samples import Function, Rand, calls_of, translation
from .workloads import Case

OPTIONS = {
    # A choice that was kept would outlive a change to the time model.
    "autotune_local_cache": False,
    "fx_graph_cache": False,
    # Workers would each import PyTorch again.
    "compile_threads": 1,
    # This pass runs PyTorch's own kernels. Constants still reach Triton as literals, which it folds.
    "joint_graph_constant_folding": False,
}


def tune_by(emulator: Emulator) -> None:
    def milliseconds(_benchmarker: object, call: Callable[[], object], **_options: object) -> float:
        return sum(float(launch["time_us"]) for launch in emulator.profile(call)) / 1000

    register_benchmarker("cuda", milliseconds, override=True)


def _compiled(function: Function, inputs: Sequence[torch.Tensor], is_tuned: bool) -> Function:
    options = OPTIONS | {"max_autotune_pointwise": is_tuned, "triton.autotune_pointwise": is_tuned}
    with _disable_current_modes():
        compiled: Function = torch._inductor.compile(
            make_fx(function, tracing_mode="fake")(*inputs), list(inputs), options
        )
    return compiled


def inductor_peers(
    graph: Graph, case: Case, inputs: Sequence[torch.Tensor], rand: Rand | None
) -> dict[str, Callable[[], Sequence[torch.Tensor]]]:
    """From the workload's primitive ops, and from PyTorch's fused ops if it has any for this.

    With `rand`, they are for a check: they read those random numbers in place of drawing their own, and are not tuned.
    """
    # Drawing the seeds would take a kernel of PyTorch's, so they are an input.
    given = {}
    for value, call in calls_of(graph, "rand"):
        seed = int(case.workload.scalars[ast.unparse(call.args[1])])
        given[seed] = rand(list(value.shape), seed) if rand else torch.tensor([seed])

    def primitive_ops(*tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        sources = dict(zip(given, tensors[len(inputs) :], strict=True))

        def draw(shape: list[int], seed: int) -> torch.Tensor:
            if rand:
                return sources[seed]
            drawn: torch.Tensor = inductor_prims.random(shape, inductor_prims.lookup_seed(sources[seed], 0), "rand")
            return drawn

        return translation(graph, case, "cuda", draw)(*tensors[: len(inputs)])

    sources = {"primitive ops": (primitive_ops, [*inputs, *map(upload, given.values())])}
    if form := FORMS.get(case.workload.family):
        sources["fused ops"] = (form.of(case.workload), list(inputs))
    return {
        label: functools.partial(_compiled(function, tensors, rand is None), *tensors)
        for label, (function, tensors) in sources.items()
    }
