"""Brings PyTorch's many ways to write at an index down to four: scatter, scatter_add, index_copy and index_add.

A tensor passes to those and back only through views and windows, so that an update of an input can stay in place.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._layouts import like_the_operand
from ._values import BYTE_FLOATS, hint, inverse, is_plain, memory_order

aten = torch.ops.aten


def _scatter(op: Any, x: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor) -> Any:
    """PyTorch's index may be smaller than both the source and the tensor."""
    if not is_plain(x, index, source):
        return NotImplemented
    shorter = [axis for axis in range(x.ndim) if axis != dim % x.ndim and index.shape[axis] != x.shape[axis]]
    if (source.shape == index.shape and not shorter) or (shorter and not x.is_contiguous()):
        return NotImplemented
    windows = [x]
    for axis in shorter:
        windows.append(windows[-1].narrow(axis, 0, index.shape[axis]))
    for axis, size in enumerate(index.shape):
        source = source.narrow(axis, 0, size)
    result = op(windows.pop(), dim, index, source)
    for axis in reversed(shorter):
        result = windows.pop().slice_scatter(result, axis, 0, index.shape[axis])
    return result


def _scatter_any(x: torch.Tensor, dim: int, index: torch.Tensor, source: Any, reduce: str | None = None) -> Any:
    op = {None: torch.scatter, "add": torch.scatter_add, "sum": torch.scatter_add}.get(reduce)
    if op is None or not is_plain(x, index):
        return NotImplemented
    return op(x, dim, index, source if isinstance(source, torch.Tensor) else x.new_full(index.shape, source))


def _scatter_reduce(*arguments: Any, include_self: bool = True) -> Any:
    return _scatter_any(*arguments) if include_self else NotImplemented


def _put_under_mask(x: torch.Tensor, axis: int, mask: torch.Tensor, value: torch.Tensor, accumulate: bool) -> Any:
    """Only if each chosen place gets the same."""
    inner = x.ndim - axis - mask.ndim
    if mask.dtype != torch.bool or x.dtype in BYTE_FLOATS or (value.ndim > inner and value.numel() != 1):
        return NotImplemented
    mask, value = mask.reshape(*mask.shape, *[1] * inner), value.reshape(()) if value.ndim > inner else value
    return like_the_operand(torch.where(mask, x + value if accumulate else value, x), x)


def _can_merge(x: torch.Tensor, axes: list[int]) -> bool:
    long = [(hint(x.shape[axis]), hint(x.stride(axis))) for axis in axes if hint(x.shape[axis]) != 1]
    return all(outer == size * stride for (_, outer), (size, stride) in itertools.pairwise(long))


def _positions(x: torch.Tensor, span: list[int], given: dict[int, torch.Tensor]) -> torch.Tensor:
    """In the one axis that those of `span` become. An index outside its own axis stays outside that."""
    between = [axis for axis in span if axis not in given]
    position, inside = None, []
    for axis in span:
        size = x.shape[axis]
        if axis in given:
            index = given[axis].long().reshape(-1, *[1] * len(between))
            inside.append((index >= -size) & (index < size))
            index = torch.where(index < 0, index + size, index)
        else:
            index = torch.arange(size, device=x.device).view(-1, *[1] * between[::-1].index(axis))
        position = index if position is None else position * size + index
    assert position is not None
    return position if len(span) == 1 else position.where(functools.reduce(operator.and_, inside), -1).reshape(-1)


def _index_put(
    x: torch.Tensor, indices: Sequence[torch.Tensor | None], values: torch.Tensor, accumulate: bool = False
) -> Any:
    """The axes that lie in memory from the first indexed one to the last become one."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if not given or not is_plain(x, *(one[None] for one in (values, *given.values()))) or values.dtype != x.dtype:
        return NotImplemented
    first = min(given)
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        return _put_under_mask(x, first, given[first], values, accumulate) if len(given) == 1 else NotImplemented
    order = memory_order(torch.empty_like(x))
    low, high = min(map(order.index, given)), max(map(order.index, given)) + 1
    if not _can_merge(x, order[low:high]):
        return NotImplemented

    given = dict(zip(given, torch.broadcast_tensors(*given.values()), strict=True))
    # As in NumPy, the indices' axes come first in the values, unless the indexed axes are neighbours.
    at = first if max(given) - first + 1 == len(given) else 0
    rest = [axis for axis in range(x.ndim) if axis not in given]
    outer, inner = [x.shape[axis] for axis in rest[:at]], [x.shape[axis] for axis in rest[at:]]
    values = values.expand(*outer, *given[first].shape, *inner).reshape(*outer, given[first].numel(), *inner)
    axes = [*rest[:at], first, *rest[at:]]
    arranged = [*order[:low], first, *(axis for axis in order[low:] if axis not in given)]

    sizes = [x.shape[axis] for axis in order]
    merged = x.permute(order).reshape(*sizes[:low], math.prod(sizes[low:high]), *sizes[high:])
    values = values.permute(list(map(axes.index, arranged))).reshape(*sizes[:low], -1, *sizes[high:])
    put = torch.index_add if accumulate else torch.index_copy
    return put(merged, low, _positions(x, order[low:high], given), values).view(sizes).permute(inverse(order))


def _index_fill(x: torch.Tensor, dim: int, index: torch.Tensor, value: Any) -> Any:
    if not is_plain(x):
        return NotImplemented
    value = value.to(x) if isinstance(value, torch.Tensor) else x.new_full((), value)
    return _index_put(x, [*[None] * (dim % x.ndim), index], value)


def _embedding_backward(gradient: torch.Tensor, index: torch.Tensor, rows: int, padding: int, by_count: bool) -> Any:
    if not is_plain(gradient, index[None]):
        return NotImplemented
    index, gradient = index.reshape(-1), gradient.reshape(-1, gradient.shape[-1])
    if by_count:
        gradient = gradient / index.new_zeros(rows).index_add(0, index, torch.ones_like(index))[index, None]
    if padding >= 0:
        gradient = gradient.masked_fill(index[:, None] == padding, 0)
    return gradient.new_zeros(rows, gradient.shape[-1]).index_add(0, index, gradient)


def _histc(x: torch.Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Any:
    """Equal bounds stand for the data's own."""
    if not is_plain(x) or x.itemsize < 4 or bins < 1 or not -math.inf < min < max < math.inf:
        return NotImplemented
    is_float = x.is_floating_point()
    if not is_float and (x.is_cpu or not isinstance(min + max, int)):
        return NotImplemented
    wide = x.reshape(-1) if is_float else x.reshape(-1).long()
    inside = (wide >= min) & (wide <= max)
    low, high = wide.new_full((), min), wide.new_full((), max)
    bin = ((wide - low) * bins).div(high - low, rounding_mode="trunc").where(inside, 0).long().clamp(max=bins - 1)
    return bin.new_zeros(bins).index_add(0, bin, inside.long()).to(x.dtype)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.scatter.src: functools.partial(_scatter, torch.scatter),
    aten.scatter_add.default: functools.partial(_scatter, torch.scatter_add),
    aten.scatter.value: _scatter_any,
    aten.scatter.reduce: _scatter_any,
    aten.scatter.value_reduce: _scatter_any,
    aten.scatter_reduce.two: _scatter_reduce,
    aten.index_put.default: _index_put,
    aten._unsafe_index_put.default: _index_put,
    aten.index_fill.int_Scalar: _index_fill,
    aten.index_fill.int_Tensor: _index_fill,
    aten.embedding_dense_backward.default: _embedding_backward,
    aten.histc.default: _histc,
}
