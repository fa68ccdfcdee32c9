"""Runs a region. PyTorch allocates the memory between kernels, and the results in the layouts that were traced."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._C._profiler import _RecordFunctionFast
from torch.utils.dlpack import to_dlpack

from .. import _native
from .._tensors import in_huge_pages, workspace_on
from ._counts import Compilations
from ._suite import SuiteFile
from ._values import inverse, memory_order, stride_order, value_of
from ._writer import Region

_MAX_SHAPES = 256

# The sizes, strides and type of a result, and the order of its axes in the fusion if that is another.
_Layout = tuple[list[int], list[int], torch.dtype, list[int] | None]


class _Result:
    def __init__(self, traced: torch.Tensor) -> None:
        self._stored, self._by_stride, self._dtype = memory_order(traced), stride_order(traced), traced.dtype

    def layout(self, stored_shape: list[int]) -> _Layout:
        shape = [stored_shape[position] for position in inverse(self._stored)]
        strides, stride = [0] * len(shape), 1
        for axis in reversed(self._by_stride):
            strides[axis] = stride
            stride *= shape[axis]
        return shape, strides, self._dtype, None if self._stored == sorted(self._stored) else self._stored


class RegionCall:
    def __init__(self, region: Region, fusion: _native.Fusion, file: SuiteFile | None, counts: Compilations) -> None:
        self.__name__ = region.title
        self._event = f"kerf::{region.title}"
        results = [value_of(node) for node in region.results]
        self._device = region.device
        self._fusion = fusion
        flags = [torch.empty((), dtype=torch.bool, device="meta")] if region.checks_divisors else []
        self._results = list(map(_Result, results + flags))
        self._file, self._counts = file, counts
        self._workspace = workspace_on(self._device)
        self._checks_divisors = region.checks_divisors
        self._updated = list(map(region.tensors.index, region.updates.values()))
        self._sizes = region.sizes
        self.symbols = sorted({symbol for size in region.sizes for symbol in size.free_symbols}, key=str)
        self._carriers = functools.lru_cache(_MAX_SHAPES)(self._make_carriers)
        self._layouts: dict[tuple[Any, ...], list[_Layout]] = {}

    def __call__(
        self, tensors: list[torch.Tensor], symbols: Sequence[int], scalars: Sequence[Any]
    ) -> list[torch.Tensor]:
        with _RecordFunctionFast(self._event):
            return self._run(tensors, symbols, scalars)

    def _run(self, tensors: list[torch.Tensor], symbols: Sequence[int], scalars: Sequence[Any]) -> list[torch.Tensor]:
        device = self._device
        if symbols:
            tensors = tensors + self._carriers(*symbols)
        if self._file is not None:
            self._file.add_call(tensors, scalars)
        results, written = [], []
        for shape, strides, dtype, order in self._result_layouts(tensors):
            result = in_huge_pages(torch.empty_strided(shape, strides, dtype=dtype, device=device))
            results.append(result)
            written.append(result if order is None else result.permute(order))
        try:
            self._launch(tensors, scalars, written)
        except _native.Error as error:
            # Such as two columns of one matrix, whose ranges of addresses overlap. Nothing has been written yet.
            if "is updated, so it must not overlap" not in str(error):
                raise
            apart = [tensor.clone() if at in self._updated else tensor for at, tensor in enumerate(tensors)]
            self._launch(apart, scalars, written)
            for at in self._updated:
                tensors[at].detach().copy_(apart[at])
        if self._checks_divisors and results.pop():
            raise _native.Error(f"ZeroDivisionError: an integer is divided by zero in the region {self.__name__}")
        return results

    def _launch(self, tensors: list[torch.Tensor], scalars: Sequence[Any], results: list[torch.Tensor]) -> None:
        stream = torch.cuda.current_stream(self._device).cuda_stream if self._device.type == "cuda" else 0
        read, written = list(map(to_dlpack, tensors)), list(map(to_dlpack, results))
        if compiled := self._fusion.run(read, scalars, written, stream, torch.get_num_threads(), self._workspace):
            self._counts.kernels += compiled

    def _make_carriers(self, *symbols: int) -> list[torch.Tensor]:
        element = torch.empty(1, dtype=torch.bool, device=self._device)
        return [element.expand(int(size.subs(zip(self.symbols, symbols, strict=True)))) for size in self._sizes]

    def _result_layouts(self, tensors: list[torch.Tensor]) -> list[_Layout]:
        key = tuple([tensor.shape for tensor in tensors])
        layouts = self._layouts.get(key)
        if layouts is None:
            if len(self._layouts) == _MAX_SHAPES:
                self._layouts.clear()
            shapes = self._fusion.output_shapes(list(map(to_dlpack, tensors)))
            layouts = [result.layout(shape) for shape, result in zip(shapes, self._results, strict=True)]
            self._layouts[key] = layouts
        return layouts
