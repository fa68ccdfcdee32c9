"""Which matrix products Kerf takes from PyTorch's libraries. scripts/compare_libraries.sh measures the reasons."""

import math
from collections.abc import Callable

import torch
from torch.fx import Graph, Node

from .._native import Error
from ._rules import PRODUCTS
from ._support import STAYS_WITH_PYTORCH
from ._values import hint, is_tensor, value_of

# Nothing else has been measured: no GPU, no CPU with AVX-512 or matrix units, and no more threads.
_MEASURED_CAPABILITY, _MOST_MEASURED_THREADS = "AVX2", 2
# With fewer in its operands, calling a region takes longer than Kerf gains.
_LEAST_ELEMENTS = 1 << 16


def _is_product(node: Node) -> bool:
    return getattr(node.target, "overloadpacket", None) in PRODUCTS


def _measures_no_slower(node: Node) -> bool:
    tensors = [value_of(one) for one in node.args if isinstance(one, Node) and is_tensor(one)]
    a, b = tensors[-2:] if _is_product(node) else tensors[:2]
    if not (a.is_cpu and a.is_floating_point() and torch.backends.cpu.get_cpu_capability() == _MEASURED_CAPABILITY):
        return False
    elements = sum(math.prod(map(hint, one.shape)) for one in (a, b))
    if torch.get_num_threads() > _MOST_MEASURED_THREADS or elements < _LEAST_ELEMENTS:
        return False
    if not _is_product(node) or a.itemsize == 2:
        return True
    # Both are near the peak here. PyTorch leads in batches, with a transposed left operand, and for most single rows.
    if a.ndim != 2 or b.ndim != 2 or hint(a.stride(1)) != 1:
        return False
    return hint(a.shape[0]) > 1 or (a.dtype == torch.float32 and hint(b.stride(0)) == 1)


def choice_of_products(products: str, device: str | None) -> Callable[[Node], bool]:
    """Says of a product or an attention whether Kerf should take it."""
    if products not in ("faster", "all", "none"):
        raise Error(f"products must be faster, all or none, not {products!r}")
    if products == "faster" and device in (None, "cpu"):
        return _measures_no_slower
    return lambda _: products == "all"


def leave_products(graph: Graph, is_wanted: Callable[[Node], bool]) -> None:
    for node in filter(_is_product, graph.nodes):
        node.meta[STAYS_WITH_PYTORCH] = not is_wanted(node)
