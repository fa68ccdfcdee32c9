"""Runs PTX on Kerf's emulator, through NVIDIA's cuda-bindings."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver

from .errors import PeerError
from .kerfc import Json

Argument = ctypes.c_uint64 | ctypes.c_int32 | ctypes.c_float


class Emulator:
    """One device, whose context is current from here on."""

    def __init__(self, name: str) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        if not hasattr(self._library, "kerfEmuAddDevice"):
            raise PeerError("libcuda.so.1 is not Kerf's emulator; put its folder first on LD_LIBRARY_PATH")
        self._library.kerfEmuLastError.restype = self._library.kerfEmuEndProfile.restype = ctypes.c_char_p
        self._call(driver.cuInit, 0)
        ordinal = ctypes.c_int()
        if self._library.kerfEmuAddDevice(name.encode(), ctypes.byref(ordinal)) != 0:
            raise PeerError(self._library.kerfEmuLastError().decode())
        self._device = self._call(driver.cuDeviceGet, ordinal.value)
        self._call(driver.cuCtxSetCurrent, self._call(driver.cuDevicePrimaryCtxRetain, self._device))
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.compute_capability = 10 * major + minor
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")

    @contextmanager
    def memory(self, size: int) -> Iterator[int]:
        address = self._call(driver.cuMemAlloc, size)
        yield int(address)
        self._call(driver.cuMemFree, address)

    def write(self, address: int, data: bytes) -> None:
        self._call(driver.cuMemcpyHtoD, address, data, len(data))

    def read(self, address: int, size: int) -> bytes:
        data = bytearray(size)
        self._call(driver.cuMemcpyDtoH, data, address, size)
        return bytes(data)

    def load(self, ptx: str, name: str) -> object:
        module = self._call(driver.cuModuleLoadData, ptx.encode() + b"\0")
        function: object = self._call(driver.cuModuleGetFunction, module, name.encode())
        return function

    def launch(
        self, function: object, grid: tuple[int, int], threads: int, shared: int, values: list[Argument]
    ) -> None:
        arguments = (tuple(value.value for value in values), tuple(type(value) for value in values))
        self._call(driver.cuLaunchKernel, function, *grid, 1, threads, 1, 1, shared, 0, arguments, 0)

    def profile(self, launches: Callable[[], None]) -> list[Json]:
        """The counters of each launch, from a sample of its blocks."""
        self._library.kerfEmuBeginProfile()
        try:
            launches()
        finally:
            answer = self._library.kerfEmuEndProfile()
        counters: list[Json] = json.loads(answer)
        return counters

    def _attribute(self, name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._call(driver.cuDeviceGetAttribute, which, self._device))

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        status, *results = function(*arguments)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise PeerError(f"{function.__name__} failed: {self._library.kerfEmuLastError().decode() or status.name}")
        return results[0] if results else None
