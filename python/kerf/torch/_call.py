"""Runs a region. PyTorch allocates the results, in the layouts that tracing gave them."""

import ctypes
import mmap
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from .. import _native
from ._suite import SuiteFile
from ._values import memory_order, value_of
from ._writer import Region

_MAX_SHAPES = 256
# From here on malloc maps fresh memory every time, and faulting it in page by page takes longer than most kernels.
_HUGE_BYTES = 32 << 20

_madvise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(("madvise", ctypes.CDLL(None)))

# The sizes, strides and type of a result, and the order of its axes in the fusion if that is another.
_Layout = tuple[list[int], list[int], torch.dtype, list[int] | None]


def _layout(stored_shape: list[int], order: list[int], dtype: torch.dtype) -> _Layout:
    shape, strides, stride = [0] * len(order), [0] * len(order), 1
    for axis, size in zip(reversed(order), reversed(stored_shape), strict=True):
        shape[axis], strides[axis] = size, stride
        stride *= size
    return shape, strides, dtype, None if order == sorted(order) else order


class RegionCall:
    def __init__(self, region: Region, fusion: _native.Fusion, file: SuiteFile | None) -> None:
        self.__name__ = region.title
        results = [value_of(node) for node in region.results]
        self._device = results[0].device
        self._fusion = fusion
        self._results = [(memory_order(result), result.dtype) for result in results]
        self._file = file
        self._layouts: dict[tuple[Any, ...], list[_Layout]] = {}

    def __call__(self, tensors: list[torch.Tensor], sizes: Sequence[int], scalars: Sequence[Any]) -> list[torch.Tensor]:
        device = self._device
        if sizes:
            tensors = tensors + [torch.empty(1, dtype=torch.bool, device=device).expand(size) for size in sizes]
        if self._file is not None:
            self._file.add_call(tensors, scalars)
        results, written = [], []
        for shape, strides, dtype, order in self._result_layouts(tensors):
            result = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            if result.nbytes >= _HUGE_BYTES and result.is_cpu:
                _madvise(result.data_ptr() & -mmap.PAGESIZE, result.nbytes, mmap.MADV_HUGEPAGE)
            results.append(result)
            written.append(to_dlpack(result if order is None else result.permute(order)))
        stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0
        self._fusion.run(list(map(to_dlpack, tensors)), scalars, written, stream, torch.get_num_threads())
        return results

    def _result_layouts(self, tensors: list[torch.Tensor]) -> list[_Layout]:
        key = tuple([tensor.shape for tensor in tensors])
        layouts = self._layouts.get(key)
        if layouts is None:
            if len(self._layouts) == _MAX_SHAPES:
                self._layouts.clear()
            shapes = self._fusion.output_shapes(list(map(to_dlpack, tensors)))
            layouts = [_layout(shape, *result) for shape, result in zip(shapes, self._results, strict=True)]
            self._layouts[key] = layouts
        return layouts
