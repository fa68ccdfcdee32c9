"""The ops that tracing takes apart into ones that Kerf has. All others stay whole, and keep PyTorch's own kernels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._prims_common import suggest_memory_format

from . import _foreach, _pairs, _scatters
from ._layouts import with_eager_layout
from ._values import hint, inverse, is_plain, memory_order

aten = torch.ops.aten

_BY_PYTORCH = """
    _batch_norm_no_update _batch_norm_with_update_functional _fused_rms_norm _fused_rms_norm_backward _log_softmax
    _log_softmax_backward_data _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _safe_softmax _softmax_backward_data addcdiv addcmul arange batch_norm_backward
    binary_cross_entropy binary_cross_entropy_backward binary_cross_entropy_with_logits celu cudnn_batch_norm
    cudnn_batch_norm_backward elu elu_backward gelu_backward glu glu_backward hardsigmoid hardsigmoid_backward hardswish
    hardswish_backward hardtanh hardtanh_backward huber_loss huber_loss_backward leaky_relu leaky_relu_backward lerp
    linalg_vector_norm linspace log_sigmoid_backward log_sigmoid_forward logsumexp masked_fill mish mish_backward
    mse_loss mse_loss_backward nan_to_num native_batch_norm native_batch_norm_backward native_dropout_backward
    native_group_norm native_group_norm_backward native_layer_norm native_layer_norm_backward new_empty
    new_empty_strided new_full new_ones new_zeros nll_loss_forward ones ones_like repeat sigmoid_backward silu_backward
    smooth_l1_loss smooth_l1_loss_backward softplus softplus_backward split split_with_sizes stack tanh_backward
    threshold threshold_backward tril triu unbind zeros zeros_like
"""

_OWN: dict[Any, Callable[..., Any]] = {}


def _decomposes(op: object) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: _OWN.setdefault(op, function)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = get_decompositions([getattr(aten, name) for name in _BY_PYTORCH.split()])
    own = _OWN | _pairs.DECOMPOSITIONS | _scatters.DECOMPOSITIONS | _foreach.decompositions()
    return {op: with_eager_layout(op, function) for op, function in table.items()} | own


@_decomposes(aten.var_mean.correction)
def _var_mean(x: torch.Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return torch.var(x, dim, correction=correction, keepdim=keepdim), torch.mean(x, dim, keepdim)


@_decomposes(aten.std.correction)
def _std(x: torch.Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return torch.var(x, dim, correction=correction, keepdim=keepdim).sqrt()


@_decomposes(aten.max.dim)
def _max(x: torch.Tensor, dim: int, keepdim: bool = False) -> Any:
    return NotImplemented if x.dtype == torch.bool else (x.amax(dim, keepdim), x.argmax(dim, keepdim))


@_decomposes(aten.min.dim)
def _min(x: torch.Tensor, dim: int, keepdim: bool = False) -> Any:
    return NotImplemented if x.dtype == torch.bool else (x.amin(dim, keepdim), x.argmin(dim, keepdim))


def _is_dense_like(x: torch.Tensor, options: dict[str, Any]) -> bool:
    """Whether a tensor that is made like it with these options is a plain contiguous one."""
    keeps_layout = options.get("memory_format") in (None, torch.preserve_format) and not options.get("pin_memory")
    return x.layout == torch.strided and x.is_contiguous() and keeps_layout


@_decomposes(aten.full_like.default)
def _full_like(x: torch.Tensor, value: Any, *, dtype: Any = None, device: Any = None, **rest: Any) -> Any:
    """A backward pass should not need a tensor for its shape alone."""
    if not _is_dense_like(x, rest):
        return NotImplemented
    return torch.full(x.shape, value, dtype=dtype or x.dtype, device=device or x.device)


@_decomposes(aten.empty_like.default)
def _empty_like(x: torch.Tensor, *, dtype: Any = None, device: Any = None, **rest: Any) -> Any:
    return (
        torch.empty(x.shape, dtype=dtype or x.dtype, device=device or x.device)
        if _is_dense_like(x, rest)
        else NotImplemented
    )


@_decomposes(aten.cat.default)
def _cat(parts: Sequence[torch.Tensor], dim: int = 0) -> Any:
    """An empty part, as a cache starts with, has a say only in the type and the layout."""
    filled = [part for part in parts if 0 not in map(hint, part.shape)]
    if len(filled) in (0, len(parts)) or any(part.numel() != 0 for part in parts if 0 in map(hint, part.shape)):
        return NotImplemented
    dtype = functools.reduce(torch.promote_types, (part.dtype for part in parts))
    whole = torch.cat([part.to(dtype) for part in filled], dim)
    return whole if len(set(map(suggest_memory_format, parts))) == 1 else whole.contiguous()


@_decomposes(aten._to_copy.default)
def _to_e5m2(x: torch.Tensor, *, dtype: Any = None, **rest: Any) -> Any:
    """PyTorch's cast overflows to infinity and Kerf's saturates, so the bits are computed."""
    if dtype != torch.float8_e5m2 or x.dtype == dtype or not is_plain(x):
        return NotImplemented
    wide = x if x.dtype == torch.float64 else x.float()
    # A logarithm errs only beside a power of two, which has the same code under both exponents.
    exponent = wide.abs().log2().floor().clamp(-14, 15).int()
    quarters = (wide.abs() * torch.bitwise_left_shift(torch.ones_like(exponent), 16 - exponent) * 2.0**-14).round()
    code = torch.where(wide.isnan(), 127, (quarters + (4 * exponent + 56)).clamp(max=124))
    is_negative = (wide < 0) | (wide.reciprocal() < 0)
    return aten._to_copy(code + 128 * is_negative, dtype=torch.uint8, **rest).view(dtype)


@_decomposes(aten.native_dropout.default)
def _dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    """PyTorch draws the mask, so that a CPU drops the elements that it would without compiling."""
    if train is False or not 0 < p < 1:
        return NotImplemented
    order = memory_order(torch.empty_like(x))
    blank = torch.empty([x.shape[axis] for axis in order], dtype=torch.bool, device=x.device)
    mask = aten.bernoulli.p(blank, 1 - p)
    if order != sorted(order):
        mask = mask.permute(inverse(order))
    return x * mask * (1 / (1 - p)), mask


@_decomposes(aten.roll.default)
def _roll(x: torch.Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Any:
    """As PyTorch does on a CPU, where the result has the layout of that `cat`. It needs no lookup either."""
    if x.numel() == 0 or len(shifts) != max(len(dims), 1):
        return NotImplemented
    if not dims:
        return _roll(x.reshape(-1), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[dim]
        # A remainder would hide from tracing how long the parts are.
        start = size - shift if 0 < shift < size else -shift if 0 <= -shift < size else -shift % size
        if start == 0:
            x = x.clone(memory_format=torch.contiguous_format)
        else:
            x = torch.cat([x.narrow(dim, start, size - start), x.narrow(dim, 0, start)], dim)
    return x if x.is_cpu else x.contiguous()


@_decomposes(aten.slice_backward.default)
def _slice_backward(gradient: torch.Tensor, sizes: Sequence[int], dim: int, start: int, end: int, step: int) -> Any:
    if gradient.shape[dim] == 0:
        return NotImplemented
    if step != 1:
        return gradient.new_zeros(sizes).slice_scatter(gradient, dim, start, end, step)
    before = max(start + sizes[dim], 0) if start < 0 else start
    later_axes = len(sizes) - 1 - dim % len(sizes)
    amounts = [0, 0] * later_axes + [before, sizes[dim] - before - gradient.shape[dim]]
    return aten.constant_pad_nd(gradient, amounts).contiguous()


@_decomposes(aten.select_backward.default)
def _select_backward(gradient: torch.Tensor, sizes: Sequence[int], dim: int, index: int) -> Any:
    return _slice_backward(gradient.unsqueeze(dim), sizes, dim, index, index + 1, 1)


@_decomposes(aten.nll_loss_backward.default)
def _nll_loss_backward(
    gradient: torch.Tensor,
    x: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None,
    reduction: int,
    ignore_index: int,
    total_weight: torch.Tensor,
) -> Any:
    """With a comparison in place of a scatter."""
    if x.ndim != 2:
        return NotImplemented
    is_mean = reduction == 1
    rows = torch.where(target != ignore_index, -(gradient / total_weight if is_mean else gradient), 0).unsqueeze(1)
    is_target = target.unsqueeze(1) == torch.arange(x.shape[1], device=x.device)
    return torch.where(is_target, rows if weight is None else rows * weight, 0)
