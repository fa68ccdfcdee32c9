"""What a call needs from the library that its tensors belong to. No library is imported before it is used."""

import ctypes
import mmap
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ._native import Error
from ._types import LONG_NAMES

_DLPACK_CUDA = (2, 13)  # device memory, and managed memory
# What DLPack takes in place of a CUstream. It does not allow 0.
_NO_STREAM, _LEGACY_STREAM, _PER_THREAD_STREAM = -1, 1, 2
# From here on malloc maps fresh memory every time, and faulting it in page by page takes longer than most kernels.
_HUGE_BYTES = 32 << 20

_madvise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
    ("madvise", ctypes.CDLL(None))
)

_Function = TypeVar("_Function")


def is_torch(tensor: object) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def is_tracing() -> bool:
    """Whether torch.compile is reading this code instead of running it."""
    return "torch" in sys.modules and bool(sys.modules["torch"].compiler.is_dynamo_compiling())


def untraced(function: _Function) -> _Function:
    disabled: _Function = sys.modules["torch"].compiler.disable(function)
    return disabled


def leading(tensors: Sequence[Any]) -> Any:
    """The one whose library, device and stream a call takes."""
    return next(filter(is_torch, tensors), tensors[0] if tensors else None)


def gpu_of(tensor: Any) -> int | None:
    """Its ordinal, or None for anything that is not on a GPU."""
    kind, ordinal = tensor.__dlpack_device__() if hasattr(tensor, "__dlpack_device__") else (None, 0)
    return int(ordinal) if kind in _DLPACK_CUDA else None


def current_stream(tensor: Any) -> int:
    if is_torch(tensor) and tensor.is_cuda:
        return int(sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream)
    return 0


def checked_stream(stream: object) -> int:
    if not isinstance(stream, numbers.Integral) or isinstance(stream, bool) or not 0 <= int(stream) < 2**64:
        raise Error(f"the stream must be a CUstream as an integer, such as PyTorch's cuda_stream, not {stream!r}")
    return int(stream)


def shared(tensor: Any, stream: int | None) -> object:
    """What the compiled module can read it from, without a copy. Its library makes `stream` wait for its values."""
    consumer = _NO_STREAM if stream is None else stream or _LEGACY_STREAM
    if is_torch(tensor):
        torch = sys.modules["torch"]
        if tensor.requires_grad and torch.is_grad_enabled():
            raise Error("a Fusion gives no gradients; detach the tensor, or use torch.compile(backend='kerf')")
        if tensor.is_neg():
            raise Error("a tensor is negated lazily, which DLPack cannot express; pass its resolve_neg()")
        if gpu_of(tensor) is None:
            return torch.utils.dlpack.to_dlpack(tensor.detach())
        with torch.cuda.device_of(tensor):
            # PyTorch cannot make that one wait, so the host does.
            if consumer == _PER_THREAD_STREAM:
                torch.cuda.current_stream().synchronize()
                consumer = _NO_STREAM
            return tensor.detach().__dlpack__(stream=consumer)
    return tensor if gpu_of(tensor) is None else tensor.__dlpack__(stream=consumer)


def mark_written(tensor: object) -> None:
    """Lets autograd notice if it had saved the old values."""
    if is_torch(tensor):
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def in_huge_pages(tensor: Any) -> Any:
    """For a new tensor of PyTorch's."""
    if tensor.nbytes >= _HUGE_BYTES and tensor.is_cpu:
        _madvise(tensor.data_ptr() & -mmap.PAGESIZE, tensor.nbytes, mmap.MADV_HUGEPAGE)
    return tensor


def workspace_on(device: Any) -> Callable[[int], Any]:
    """Gives a call the memory between its kernels, from PyTorch's allocator."""
    torch = sys.modules["torch"]
    return lambda count: in_huge_pages(torch.empty(count, dtype=torch.uint8, device=device))


def allocate(like: Any, shape: Sequence[int], dtype: str) -> Any:
    """A tensor of the library and the device of `like`; of NumPy if that is not PyTorch."""
    if is_torch(like):
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, LONG_NAMES[dtype]), device=like.device)
    if gpu_of(like) is not None:
        raise Error(f"Kerf cannot allocate a {type(like).__name__} on a GPU; pass the outputs to run()")
    if dtype in ("bf16", "f8e4m3", "f8e5m2"):
        raise Error(f"an output is {dtype}, which NumPy lacks; cast it, or pass PyTorch's tensors")
    import numpy

    return numpy.empty(shape, LONG_NAMES[dtype])
