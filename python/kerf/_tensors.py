"""What a call needs from the library that its tensors belong to. No library is imported before it is used."""

import sys
from collections.abc import Sequence
from typing import Any

from ._native import Error
from ._types import LONG_NAMES

_DLPACK_CUDA = (2, 13)  # device memory, and managed memory
_LEGACY_STREAM = 1  # what DLPack calls the null stream


def is_torch(tensor: object) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def gpu_of(tensor: Any) -> int | None:
    """Its ordinal, or None for anything that is not on a GPU."""
    kind, ordinal = tensor.__dlpack_device__() if hasattr(tensor, "__dlpack_device__") else (None, 0)
    return int(ordinal) if kind in _DLPACK_CUDA else None


def current_stream(tensor: Any) -> int:
    if is_torch(tensor) and tensor.is_cuda:
        return int(sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream)
    return 0


def shared(tensor: Any, stream: int) -> object:
    """What the compiled module can read it from, without a copy and without waiting for a GPU."""
    if is_torch(tensor):
        torch = sys.modules["torch"]
        if tensor.requires_grad and torch.is_grad_enabled():
            raise Error("a Fusion gives no gradients; detach the tensor, or use torch.compile(backend='kerf')")
        if tensor.is_neg():
            raise Error("a tensor is negated lazily, which DLPack cannot express; pass its resolve_neg()")
        return torch.utils.dlpack.to_dlpack(tensor.detach())
    return tensor if gpu_of(tensor) is None else tensor.__dlpack__(stream=stream or _LEGACY_STREAM)


def mark_written(tensor: object) -> None:
    """Lets autograd notice if it had saved the old values."""
    if is_torch(tensor):
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def allocate(like: Any, shape: Sequence[int], dtype: str) -> Any:
    """A tensor of the library and the device of `like`; of NumPy if that is not PyTorch."""
    if is_torch(like):
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, LONG_NAMES[dtype]), device=like.device)
    if gpu_of(like) is not None:
        raise Error(f"Kerf cannot allocate a {type(like).__name__} on a GPU; pass the outputs to run()")
    if dtype == "bf16":
        raise Error("an output is bf16, which NumPy lacks; cast it, or pass PyTorch's tensors")
    import numpy

    return numpy.empty(shape, LONG_NAMES[dtype])
