"""Takes each `_foreach_` op apart into one op for each tensor, so that a tensor's whole update can be one kernel."""

from collections.abc import Callable
from typing import Any

import torch

aten = torch.ops.aten

# The others are their namesakes in `torch`.
_FOR_ONE: dict[str, Callable[..., torch.Tensor]] = {
    "addcdiv": lambda x, a, b, value=1: _add_scaled(torch.addcdiv, x, a, b, value),
    "addcmul": lambda x, a, b, value=1: _add_scaled(torch.addcmul, x, a, b, value),
    "copy": aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "powsum": lambda x, ord=2, dtype=None: x.to(dtype or x.dtype).abs().pow(ord).sum(),
    "zero": aten.zero,
}
_NAMESAKES = """
    abs acos add asin atan ceil clamp_max clamp_min clone cos cosh div erf erfc exp expm1 floor frac lerp lgamma log
    log10 log1p log2 max mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc
"""


def _add_scaled(op: Any, x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, value: Any) -> torch.Tensor:
    """A factor in a tensor is a number to PyTorch, so it widens nothing."""
    if not isinstance(value, torch.Tensor):
        return op(x, a, b, value=value)  # type: ignore[no-any-return]
    dtype = torch.promote_types(x.dtype, torch.result_type(a, b))
    return op(x, a * value, b).to(dtype)  # type: ignore[no-any-return]


def _for_each(op: Any, for_one: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    is_listed = [isinstance(one.type, torch.ListType) or one.name == "scalars" for one in op._schema.arguments]

    def decompose(*arguments: Any, **keywords: Any) -> Any:
        tensors = arguments[is_listed.index(True)]
        # Tracing gives some ops on one bool another type than they have.
        if any(tensor.dtype == torch.bool for tensor in tensors):
            return NotImplemented
        return [
            for_one(
                *(one[at] if listed else one for one, listed in zip(arguments, is_listed, strict=False)), **keywords
            )
            for at in range(len(tensors))
        ]

    return decompose


def decompositions() -> dict[Any, Callable[..., Any]]:
    functions = {name: getattr(torch, name) for name in _NAMESAKES.split()} | _FOR_ONE
    packets = {packet: one for name, one in functions.items() if (packet := getattr(aten, f"_foreach_{name}", None))}
    ops = {getattr(packet, overload): one for packet, one in packets.items() for overload in packet.overloads()}
    return {op: _for_each(op, for_one) for op, for_one in ops.items() if not op._schema.is_mutable}
