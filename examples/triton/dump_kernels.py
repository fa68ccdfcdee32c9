"""usage: dump_kernels.py ARCHITECTURE FOLDER. Writes the PTX of each case into a folder of its name. Needs no GPU."""

import sys
from pathlib import Path

import kernels
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

SCALAR_TYPES = {"factor": "fp32", "count": "i32", "BLOCK": "constexpr"}
# A kernel, its elements, its block size and its warps.
CASES = {
    "scale/f32": (kernels.scale, "fp32", 1024, 4),
    "softmax/f16/1024": (kernels.softmax, "fp16", 1024, 4),
    "softmax/f16/8192": (kernels.softmax, "fp16", 8192, 8),
}

target = GPUTarget("cuda", int(sys.argv[1].removeprefix("sm_")), 32)
for name, (kernel, element, block, warps) in CASES.items():
    signature = {argument: SCALAR_TYPES.get(argument, f"*{element}") for argument in kernel.arg_names}
    # Kerf's ptxas, which counts the registers, may be older than Triton's own.
    options = {"num_warps": warps, "ptx_version": 87}
    compiled = triton.compile(ASTSource(kernel, signature, {"BLOCK": block}), target, options)
    folder = Path(sys.argv[2], name)
    folder.mkdir(parents=True)
    (folder / "kernel.ptx").write_text(compiled.asm["ptx"])
