"""Compiles the Triton kernels without a GPU, and checks and profiles them on the emulator."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from . import triton_kernels
from .emulator import Argument, Emulator
from .errors import PeerError
from .graph import Graph, Value
from .kerfc import Json
from .numpy_formulas import FORMULAS, Array
from .triton_plans import LANES, VECTOR_BYTES, Launch, Plan
from .workloads import Workload

# The toolkit's ptxas, which counts the registers, may be older than Triton's own. This is CUDA 12.8's.
PTX_VERSION = 87
# Triton zeroes each register just before it loads it. Before a load without a predicate, that is dead code.
DEAD_CLEARS = re.compile(r"(?:\s*mov\.u(?:16|32) %\w+, 0x0;(?:\s*\.loc.*)?)+(?=\s*ld\.global)")
POINTERS = {"f32": "*fp32", "f16": "*fp16", "bf16": "*bf16"}
# A result may be off by its own rounding, and by Kerf's tolerance for f32 as a share of the tensor's scale.
ROUNDING = {"f32": 0.0, "f16": 2**-11, "bf16": 2**-8}
F32_TOLERANCE = 2e-5


def _encode(values: Array, dtype: str) -> bytes:
    if dtype == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).tobytes()
    return values.astype(np.float16 if dtype == "f16" else np.float32).tobytes()


def _decode(data: bytes, tensor: Value) -> Array:
    if tensor.dtype == "bf16":
        data = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).tobytes()
    return np.frombuffer(data, "float16" if tensor.dtype == "f16" else "float32").astype(float).reshape(tensor.shape)


class TritonRunner:
    def __init__(self, emulator: Emulator, workload: Workload, drop_clears: bool) -> None:
        self._emulator, self._workload, self._drop_clears = emulator, workload, drop_clears
        self._scalars = {name: float(value) for name, value in workload.scalars.items()}
        self._loaded: dict[str, tuple[object, int]] = {}

    def profile(self, graph: Graph, plan: Plan) -> list[Json]:
        with self._prepared(graph, plan) as (_, run):
            return self._emulator.profile(run)

    def check(self, graph: Graph, plan: Plan) -> None:
        """Runs every block, under the emulator's checks, and compares the outputs with NumPy's."""
        random = np.random.default_rng(0)
        with self._prepared(graph, plan) as (addresses, run):
            inputs = {}
            for name in graph.inputs:
                tensor = graph.values[name]
                data = _encode(random.standard_normal(tensor.shape), tensor.dtype)
                self._emulator.write(addresses[name], data)
                inputs[name] = _decode(data, tensor)
            run()
            expected = FORMULAS[self._workload.family](**inputs, **self._scalars)
            for name in graph.outputs:
                tensor, wanted = graph.values[name], expected[name]
                error = abs(_decode(self._emulator.read(addresses[name], tensor.bytes), tensor) - wanted)
                scale = abs(wanted) + np.sqrt(np.mean(wanted**2))
                # The last term is half a step of a subnormal f16.
                allowed = ROUNDING[tensor.dtype] * (abs(wanted) + 2**-14) + F32_TOLERANCE * scale
                if not np.all(error <= allowed):
                    raise PeerError(f"Triton's {self._workload.name} ({plan.label}): {name} is off by {error.max():g}")

    @contextmanager
    def _prepared(self, graph: Graph, plan: Plan) -> Iterator[tuple[dict[str, int], Callable[[], None]]]:
        tensors = {name: graph.values[name] for name in graph.inputs + graph.outputs}
        tensors |= {name: Value("f32", (elements,)) for name, elements in plan.workspace.items()}
        with ExitStack() as stack:
            addresses = {name: stack.enter_context(self._emulator.memory(tensors[name].bytes)) for name in tensors}

            def run() -> None:
                for launch in plan.launches:
                    self._launch(launch, tensors, addresses)

            yield addresses, run

    def _launch(self, launch: Launch, tensors: dict[str, Value], addresses: dict[str, int]) -> None:
        kernel = getattr(triton_kernels, launch.kernel)
        signature, constants = {}, {}
        values: list[Argument] = []
        for parameter in kernel.params:
            given = launch.arguments.get(parameter.name, parameter.name)
            if parameter.is_constexpr:
                signature[parameter.name], constants[parameter.name] = "constexpr", given
            elif isinstance(given, int):
                signature[parameter.name] = "i32"
                values.append(ctypes.c_int32(given))
            elif given in tensors:
                signature[parameter.name] = POINTERS[tensors[given].dtype]
                values.append(ctypes.c_uint64(addresses[given]))
            else:
                signature[parameter.name] = "fp32"
                values.append(ctypes.c_float(self._scalars[given]))

        key = repr((launch.kernel, signature, constants, launch.warps))
        if key not in self._loaded:
            pointers = [at for at, kind in enumerate(signature.values()) if kind.startswith("*")]
            aligned = {(at,): [["tt.divisibility", VECTOR_BYTES]] for at in pointers}
            compiled = triton.compile(
                ASTSource(kernel, signature, constants, aligned),
                target=GPUTarget("cuda", self._emulator.compute_capability, LANES),
                options={"num_warps": launch.warps, "ptx_version": PTX_VERSION, "enable_fp_fusion": True},
            )
            ptx = DEAD_CLEARS.sub("", compiled.asm["ptx"]) if self._drop_clears else compiled.asm["ptx"]
            self._loaded[key] = self._emulator.load(ptx, launch.kernel), compiled.metadata.shared
        function, shared = self._loaded[key]
        # Triton appends two pointers to scratch memory, which these kernels do not use.
        values += [ctypes.c_uint64(0), ctypes.c_uint64(0)]
        self._emulator.launch(function, launch.grid, launch.warps * LANES, shared, values)
