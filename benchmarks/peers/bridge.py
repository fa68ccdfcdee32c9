"""Kerf's C++ interface, by way of bridge.cpp."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Protocol

import torch

from .errors import PeerError
from .workloads import Workload


class Call(Protocol):
    def __call__(self, times: int, fresh: bool = False) -> None: ...


def _check(message: bytes | None) -> None:
    if message is not None:
        raise PeerError(message.decode())


class Bridge:
    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.open_call.restype = self._library.repeat_call.restype = c_char_p
        self._library.repeat_call.argtypes = [c_void_p, c_int64, c_bool]
        self._library.repeat_copy.argtypes = [c_void_p, c_void_p, c_int64, c_int64, c_int]

    @contextmanager
    def open(self, workload: Workload, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> Iterator[Call]:
        capsules = [torch.utils.dlpack.to_dlpack(tensor) for tensor in inputs + outputs]
        pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
        tensors = (c_void_p * len(capsules))(*(pointer_of(capsule, b"dltensor") for capsule in capsules))
        scalars = (c_double * len(workload.scalars))(*map(float, workload.scalars.values()))
        call = c_void_p()
        _check(self._library.open_call(workload.text.encode(), tensors, scalars, ctypes.byref(call)))
        try:
            yield lambda times, fresh=False: _check(self._library.repeat_call(call, times, fresh))
        finally:
            self._library.close_call(call)

    def copy(self, to: torch.Tensor, source: torch.Tensor, times: int) -> None:
        self._library.repeat_copy(to.data_ptr(), source.data_ptr(), source.nbytes, times, torch.get_num_threads())
