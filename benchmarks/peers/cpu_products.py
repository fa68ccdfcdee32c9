"""Products and attentions in f32 for compare_cpu.py: Kerf's kernel alone, and PyTorch's library."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch.nn.functional import scaled_dot_product_attention

from .bridge import Bridge
from .errors import PeerError
from .workloads import Workload

# Rows, terms and columns. A `T` marks an operand that is transposed in memory, as the weights of a Linear are.
SIZES = ["1024x1024x1024", "512x768x3072", "256x3072x768", "128x768x3072", "32x2048x2048"]
SIZES += [f"{rows}x2048x5632" for rows in (8, 4, 2, 1)]
PRODUCTS = ["1024x1024x1024 TN", *(f"{sizes} {layouts}" for sizes in SIZES for layouts in ("NN", "NT"))]
# Heads, queries, keys and width.
ATTENTIONS = ["24x128x128x64 full", "24x128x128x64 causal", "4x1024x1024x64 causal", "32x1x1024x64 full"]
# A model's weights, keys and values come from memory. So calls take turns at copies that no cache holds together.
ROTATED_BYTES = 64 << 20

Repeat = Callable[[int], object]
# A fusion's text, its inputs and output, and what gives that output in PyTorch.
Instance = tuple[str, list[torch.Tensor], Callable[[], torch.Tensor]]


def _products(sizes: list[int], layouts: str) -> Iterator[Instance]:
    def draw(height: int, width: int, layout: str) -> torch.Tensor:
        return torch.rand(height, width) if layout == "N" else torch.rand(width, height).mT

    rows, terms, columns = sizes
    a, first, y = draw(rows, terms, layouts[0]), draw(terms, columns, layouts[1]), torch.empty(rows, columns)
    text = "input a: f32[M, K]\ninput b: f32[K, N]\ny = matmul(a, b)\noutput y"
    for b in (first.clone() for _ in range(1 + ROTATED_BYTES // first.nbytes)):
        yield text, [a, b, y], partial(torch.mm, a, b, out=y)


def _attentions(sizes: list[int], mask: str) -> Iterator[Instance]:
    heads, queries, keys, width = sizes
    q, first, causal = torch.rand(1, heads, queries, width), torch.rand(2, 1, heads, keys, width), mask == "causal"
    text = "".join(f"input {name}: f32[1, H, {rows}, {width}]\n" for name, rows in zip("qkv", "MNN", strict=True))
    text += f"y = attention(q, k, v, scale={width**-0.5}, causal={str(causal).lower()})\noutput y"
    y = torch.empty_like(q)
    for k, v in (first.clone() for _ in range(1 + ROTATED_BYTES // first.nbytes)):
        yield text, [q, k, v, y], partial(scaled_dot_product_attention, q, k, v, is_causal=causal)


def _in_turns(calls: list[Callable[[], object]]) -> Repeat:
    turns = itertools.cycle(calls)
    return lambda times: [call() for call in itertools.islice(turns, times)]


@contextmanager
def contenders(bridge: Bridge, name: str, agreement: float) -> Iterator[dict[str, Repeat]]:
    """Kerf, PyTorch, and a copy of as many bytes as the rotated operands have. Each has tensors of its own."""
    sizes, variant = name.split()
    make = partial(_products if name in PRODUCTS else _attentions, list(map(int, sizes.split("x"))), variant)
    instances = list(make())
    with ExitStack() as stack:
        ours: list[Callable[[], object]] = []
        for text, tensors, _ in instances:
            call = stack.enter_context(bridge.open(Workload(name, "f32", text), tensors[:-1], tensors[-1:]))
            call(1)
            ours.append(partial(call, 1))
        _, tensors, library = instances[-1]
        if not torch.allclose(tensors[-1].clone(), library(), rtol=agreement):
            raise PeerError(f"Kerf and PyTorch disagree on {name}")
        halves = [torch.ones(2, sum(one.numel() for one in tensors[1:-1]) // 2) for _ in instances]
        yield {
            "kerf": _in_turns(ours),
            "library": _in_turns([one for _, _, one in make()]),
            "copy": _in_turns([partial(bridge.copy, to, source, 1) for to, source in halves]),
        }
