"""The layouts of eager PyTorch's results, for the ops whose decompositions would give others."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from ._values import inverse, memory_order

aten = torch.ops.aten


def _contiguous(result: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
    return result.contiguous()


def _contiguous_on_a_cpu(result: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return result.contiguous() if x.is_cpu else result


def _contiguous_or_channels_last_on_a_cpu(result: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return result.contiguous(memory_format=suggest_memory_format(x)) if x.is_cpu else result


def like_the_operand(result: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    order = memory_order(torch.empty_like(x))
    if result.ndim != x.ndim or memory_order(result) == order:
        return result
    return result.permute(order).contiguous().permute(inverse(order))


# Each takes an op's first result and its first operand.
_LAYOUTS = {
    aten.repeat: _contiguous,
    aten.log_sigmoid_forward: _contiguous_on_a_cpu,
    aten.binary_cross_entropy: like_the_operand,
    aten.native_batch_norm: _contiguous_or_channels_last_on_a_cpu,
    aten._native_batch_norm_legit: _contiguous_or_channels_last_on_a_cpu,
    aten._native_batch_norm_legit_functional: _contiguous_or_channels_last_on_a_cpu,
    aten._native_batch_norm_legit_no_training: _contiguous_or_channels_last_on_a_cpu,
    aten._batch_norm_no_update: _contiguous_or_channels_last_on_a_cpu,
    aten._batch_norm_with_update_functional: _contiguous_or_channels_last_on_a_cpu,
}


def with_eager_layout(op: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    lay_out = _LAYOUTS.get(op.overloadpacket)
    if lay_out is None:
        return decomposition

    @functools.wraps(decomposition)
    def decompose(x: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        results = decomposition(x, *arguments, **keywords)
        if isinstance(results, tuple):
            return lay_out(results[0], x), *results[1:]
        return results if results is NotImplemented else lay_out(results, x)

    return decompose
