"""What tracing knows about the value of a node. Nothing here adds a guard on a size."""

import math
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .._types import LONG_NAMES

Size = int | torch.SymInt

TYPE_NAMES: dict[torch.dtype, str] = {getattr(torch, long): short for short, long in LONG_NAMES.items()}
BYTE_FLOATS = (torch.float8_e4m3fn, torch.float8_e5m2)
NUMBER_TYPES = {torch.SymInt: "i64", torch.SymFloat: "f64", torch.SymBool: "bool"}

# Stands for a size that depends on data, where only its order of magnitude matters.
_UNKNOWN_SIZE = 4096


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def is_tensor(operand: object) -> bool:
    return isinstance(operand, Node) and isinstance(value_of(operand), torch.Tensor)


def hint(size: Size) -> int:
    """Its value in the call that was traced."""
    if isinstance(size, int):
        return size
    return _UNKNOWN_SIZE if size.node.hint is None else int(size.node.hint)


def is_plain(*tensors: torch.Tensor) -> bool:
    """Whether they have axes and elements, and are of the kind that Kerf takes. Ops on others are better left whole."""
    return all(
        one.dtype in TYPE_NAMES
        and one.layout == torch.strided
        and one.device == tensors[0].device
        and not free_unbacked_symbols(one.shape)
        and min(map(hint, one.shape), default=0) > 0
        for one in tensors
    )


def reads_by_address(graph: Graph) -> bool:
    """Then it matters where in its storage a tensor lies."""
    ops = (torch.ops.aten.as_strided, torch.ops.aten.as_strided_scatter, torch.ops.aten.as_strided_copy)
    return any(graph.find_nodes(op="call_function", target=op.default, sort=False) for op in ops)


def expression_of(size: Size) -> sympy.Expr:
    return sympy.Integer(size) if isinstance(size, int) else size.node.expr


def bytes_of(node: Node) -> int:
    value = value_of(node)
    return math.prod(map(hint, value.shape)) * value.element_size() if isinstance(value, torch.Tensor) else 0


def stride_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the outermost to the innermost. Those of one element count too: a convolution looks at them."""
    return sorted(range(tensor.ndim), key=lambda axis: (-hint(tensor.stride()[axis]), hint(tensor.shape[axis]) == 1))


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The same, but an axis of one element keeps its place."""
    long_axes = [axis for axis, size in enumerate(tensor.shape) if hint(size) != 1]
    by_stride = filter(long_axes.__contains__, stride_order(tensor))
    return [next(by_stride) if axis in long_axes else axis for axis in range(tensor.ndim)]


def inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]
