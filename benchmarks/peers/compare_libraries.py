"""Times single products and attentions under Kerf's backend, when it takes them and when it leaves them to PyTorch.

python/kerf/torch/_products.py follows these figures in what it takes by default.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention as attention

from kerf.torch import Backend

from .compare_models import times_in_turns

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "f64": torch.float64}
# Rows, terms and columns, perhaps after a batch. A `T` marks an operand that is transposed in memory.
PRODUCTS = (
    "1x2048x8192 NT, 1x2048x8192 NN, 8x2048x8192 NT, 8x2048x8192 NN, 16x2048x2048 NT, 64x2048x2048 NT, "
    "256x768x3072 NT, 256x768x3072 NN, 768x256x3072 TN, 1024x1024x1024 NN, 256x768x50257 NT, 256x768x32768 NT, "
    "256x512x10 NT, 4096x16x256 NN, 128x128x128 NN, 32x32x32 NN, 24x128x64x128 NT, 24x128x128x64 NN, "
    "1024x8x8x8 NN"
)
# The batch, heads, queries, keys and width.
ATTENTIONS = "2x12x128x128x64, 1x4x1024x1024x64, 1x4x512x512x128, 8x8x4x512x64, 1x32x1x1024x128"
LEAST_SECONDS = 0.005

Case = tuple[str, Callable[..., torch.Tensor], list[torch.Tensor]]


def cases(dtype: torch.dtype) -> Iterator[Case]:
    def draw(*shape: int) -> torch.Tensor:
        return torch.rand(shape, dtype=dtype)

    for name in PRODUCTS.split(", "):
        *batch, rows, terms, columns = map(int, name[:-3].split("x"))
        shapes = zip(((rows, terms), (terms, columns)), name[-2:], strict=True)
        yield (
            name,
            torch.matmul,
            [draw(*batch, a, b) if way == "N" else draw(*batch, b, a).mT for (a, b), way in shapes],
        )
    for name in ATTENTIONS.split(", "):
        *batch, queries, keys, width = map(int, name.split("x"))
        function = partial(attention, is_causal=queries == keys)
        yield f"{name} attention", function, [draw(*batch, rows, width) for rows in (queries, keys, keys)]
        if queries == keys:
            yield f"{name} attention, training", function, [draw(*batch, keys, width).requires_grad_() for _ in "qkv"]


def milliseconds(case: Case, rounds: int) -> list[float]:
    """With Kerf's kernels, and with PyTorch's."""
    _, function, inputs = case
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter

    def repeat(compiled: Any, count: int) -> None:
        for _ in range(count):
            if (result := compiled(*inputs)).requires_grad:
                torch.autograd.grad(result, inputs, result.detach())

    torch.compiler.reset()
    calls = {one: torch.compile(function, backend=Backend(products=one), dynamic=False) for one in ("all", "none")}
    once = times_in_turns({name: partial(repeat, call, 1) for name, call in calls.items()}, 2, clock)
    count = max(round(LEAST_SECONDS / once["none"][1]), 1)
    times = times_in_turns({name: partial(repeat, call, count) for name, call in calls.items()}, rounds, clock)
    return [1e3 * statistics.median(some) / count for some in times.values()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="compare_libraries.sh", description=__doc__)
    parser.add_argument("--filter", default="", help="a regular expression for names like 'f32 8x2048x8192 NT'")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    capability = torch.backends.cpu.get_cpu_capability()
    print(f"PyTorch {torch.__version__} with {capability}, {torch.get_num_threads()} threads\n")
    print("| Case | Kerf, ms | PyTorch | Ratio |\n|---|--:|--:|--:|")
    for short, dtype in TYPES.items():
        for case in cases(dtype):
            if re.search(options.filter, name := f"{short} {case[0]}"):
                ours, theirs = milliseconds(case, max(options.rounds, 1))
                print(f"| {name} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
