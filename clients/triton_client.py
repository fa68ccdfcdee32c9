# /// script
# dependencies = ["torch==2.16.0", "triton==3.9.0", "numpy>=2,<3"]
# ///
"""Launches a softmax, casts, pipelined products and a flash attention with Triton, and compares them with NumPy.

Each case also names the instructions that its PTX must hold, so that it stays a witness for them.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from triton.tools.tensor_descriptor import TensorDescriptor

Array = NDArray[np.float64]

RANDOM = np.random.default_rng(0)
PTX_NAMES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "tf32",
    torch.float64: "f64",
    torch.int8: "s8",
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
}
# Its last operand says how many bytes to read; the others become zeros.
FILLING_COPY = r"cp\.async\.c[ag]\.shared\.global[^;]*, %r\d+;"
# With a list of registers as its first factor, and a transposed second one.
WGMMA_FROM_REGISTERS = r"wgmma\.mma_async[^;]*\}, \{[^;]*, 1;"


@triton.jit
def softmax_kernel(x, y, columns, block: tl.constexpr) -> None:
    column = tl.arange(0, block)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, weights / tl.sum(weights, 0), mask=column < columns)


@triton.jit
def matmul_kernel(a, b, c, sizes, a_strides, b_strides, tile: tl.constexpr, sum_type: tl.constexpr) -> None:
    m, n, k = sizes
    rows = tl.program_id(0) * tile[0] + tl.arange(0, tile[0])[:, None]
    columns = tl.program_id(1) * tile[1] + tl.arange(0, tile[1])[None, :]
    sums = tl.zeros((tile[0], tile[1]), sum_type)
    for first in range(0, k, tile[2]):
        depth = first + tl.arange(0, tile[2])
        across, down = depth[None, :], depth[:, None]
        left = tl.load(a + rows * a_strides[0] + across * a_strides[1], mask=(rows < m) & (across < k), other=0.0)
        right = tl.load(b + down * b_strides[0] + columns * b_strides[1], mask=(down < k) & (columns < n), other=0.0)
        sums = tl.dot(left, right, sums, out_dtype=sum_type)
    tl.store(c + rows * n + columns, sums, mask=(rows < m) & (columns < n))


@triton.jit
def described_matmul_kernel(a, b, c) -> None:
    row, column = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    sums = tl.zeros(c.block_shape, tl.float32)
    for first in range(0, a.shape[1], a.block_shape[1]):
        sums = tl.dot(a.load([row, first]), b.load([first, column]), sums)
    c.store([row, column], sums.to(c.dtype))


@triton.jit
def described_copy_kernel(x, y, count: tl.constexpr) -> None:
    tile = x.load([1, 1, 0, 0]) if len(x.block_shape) == 4 else x.load([1, 1, 1, 0, 0])
    tl.store(y + tl.arange(0, count), tile.reshape(count))


@triton.jit
def attention_kernel(q, k, v, out, length, width: tl.constexpr, tile: tl.constexpr) -> None:
    """Causal, with the softmax computed as the keys go by."""
    features = tl.program_id(1) * length * width + tl.arange(0, width)[None, :]
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    queries = tl.load(q + rows * width + features, mask=rows < length, other=0.0)
    largest = tl.full((tile, 1), -float("inf"), tl.float32)
    total = tl.zeros((tile, 1), tl.float32)
    sums = tl.zeros((tile, width), tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * tile, 64):
        others = first + tl.arange(0, 64)
        at, exists = others[:, None] * width + features, others[:, None] < length
        scores = tl.dot(queries, tl.load(k + at, mask=exists, other=0.0).T) * width**-0.5
        scores = tl.where(others[None, :] <= rows, scores, -float("inf"))
        raised = tl.maximum(largest, tl.max(scores, 1, keep_dims=True))
        weights, decay = tl.exp(scores - raised), tl.exp(largest - raised)
        total = total * decay + tl.sum(weights, 1, keep_dims=True)
        sums = tl.dot(weights.to(queries.dtype), tl.load(v + at, mask=exists, other=0.0), sums * decay)
        largest = raised
    tl.store(out + rows * width + features, sums / total, mask=rows < length)


@triton.jit
def cast_kernel(x, y, block: tl.constexpr) -> None:
    at = tl.arange(0, block)
    tl.store(y + at, tl.load(x + at).to(y.dtype.element_ty))


def to_numpy(tensor: torch.Tensor) -> Array:
    return np.asarray(tensor.cpu().double().numpy())


def normal(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(RANDOM.standard_normal(shape)).to(dtype).cuda()


def integers(rows: int, columns: int, dtype: torch.dtype, by_column: bool = False) -> torch.Tensor:
    """So small that every type holds them, and every sum of their products, exactly."""
    shape = (columns, rows) if by_column else (rows, columns)
    tensor = torch.from_numpy(RANDOM.integers(-3, 4, shape)).float().to(dtype).cuda()
    return tensor.T if by_column else tensor


def softmax_of(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def require_instructions(kernel: Any, *patterns: str) -> None:
    for pattern in patterns:
        if not re.search(rf"\b{pattern}", kernel.asm["ptx"]):
            raise AssertionError(f"the PTX of {kernel.name} has no {pattern}")


def has_wgmma() -> bool:
    return bool(torch.cuda.get_device_capability()[0] == 9)


def product_instruction(dtype: torch.dtype) -> str:
    if dtype == torch.float64:
        return r"mma\.\S*\.f64\b"
    shape = r"wgmma\.mma_async\.sync\.aligned\.m64n\d+" if has_wgmma() else r"mma\.sync\.aligned\.m16n8"
    return rf"{shape}k{32 // dtype.itemsize}\.\S*\.{PTX_NAMES[dtype]}\b"


def operand_instructions(by_column: tuple[bool, bool]) -> list[str]:
    """How 16-bit operands come from shared memory. One whose terms do not lie side by side is transposed on the way."""
    transposes = by_column[0], not by_column[1]
    if has_wgmma():
        return [rf"wgmma\.mma_async[^;]*, {transposes[0]:d}, {transposes[1]:d};"]
    return [rf"ldmatrix\.sync\.aligned\.m8n8\.x4{'.trans' * one}\.shared" for one in transposes]


def softmax() -> None:
    x = normal(9, 781, dtype=torch.float32)
    y = torch.empty_like(x)
    softmax_kernel[(len(x),)](x, y, x.shape[1], 1024)
    np.testing.assert_allclose(to_numpy(y), softmax_of(to_numpy(x)), rtol=1e-5)


def casts(dtype: torch.dtype) -> None:
    """To an 8-bit float and back, from below its least value to past its largest."""
    values = torch.from_numpy(RANDOM.integers(-64, 65, 1024) * 2.0 ** RANDOM.integers(-22, 12, 1024)).float()
    x = values.cuda()
    narrow, wide = torch.empty_like(x, dtype=dtype), torch.empty_like(x)
    require_instructions(cast_kernel[(1,)](x, narrow, len(x)), rf"cvt\.rn\.satfinite\.{PTX_NAMES[dtype]}x2\.f32")
    require_instructions(cast_kernel[(1,)](narrow, wide, len(x)), rf"cvt\.rn\.f16x2\.{PTX_NAMES[dtype]}x2")
    largest = torch.finfo(dtype).max
    np.testing.assert_array_equal(to_numpy(wide), to_numpy(values.clamp(-largest, largest).to(dtype)))


def matmul(
    dtype: torch.dtype,
    tile: tuple[int, int, int] = (64, 64, 64),
    by_column: tuple[bool, bool] = (False, True),
    sum_dtype: torch.dtype = torch.float32,
    warps: int = 4,
    stages: int = 3,
) -> None:
    m, n, k = 144, 80, 336  # No tile divides them.
    a, b = integers(m, k, dtype, by_column[0]), integers(k, n, dtype, by_column[1])
    c = torch.empty(m, n, dtype=sum_dtype, device="cuda")
    sum_type = getattr(tl, str(sum_dtype).removeprefix("torch."))
    kernel = matmul_kernel[triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1])](
        a, b, c, (m, n, k), a.stride(), b.stride(), tile, sum_type, num_warps=warps, num_stages=stages
    )
    np.testing.assert_array_equal(to_numpy(c), to_numpy(a) @ to_numpy(b))
    require_instructions(kernel, product_instruction(dtype), *([FILLING_COPY, r"cp\.async\.wait_group"] * (stages > 1)))
    if dtype.itemsize == 2:
        require_instructions(kernel, *operand_instructions(by_column))


def described_matmul() -> None:
    a, b = integers(144, 336, torch.float16), integers(336, 80, torch.float16)
    c = torch.empty(144, 80, dtype=torch.float16, device="cuda")
    kernel = described_matmul_kernel[3, 2](*(TensorDescriptor.from_tensor(x, [64, 64]) for x in (a, b, c)))
    np.testing.assert_array_equal(to_numpy(c), to_numpy(a) @ to_numpy(b))
    require_instructions(kernel, "wgmma", r"cp\.async\.bulk\.tensor", r"mbarrier\.try_wait", "stmatrix")


def described_copy(rank: int) -> None:
    """One matrix of a batch, in a tile that is larger."""
    x, tile = normal(*[2] * (rank - 2), 20, 48, dtype=torch.bfloat16), [32, 64]
    y = torch.empty(tile, dtype=x.dtype, device="cuda")
    kernel = described_copy_kernel[(1,)](TensorDescriptor.from_tensor(x, [1] * (rank - 2) + tile), y, y.numel())
    np.testing.assert_array_equal(to_numpy(y), np.pad(to_numpy(x)[(1,) * (rank - 2)], [(0, 12), (0, 16)]))
    require_instructions(kernel, rf"cp\.async\.bulk\.tensor\.{rank}d", r"mbarrier\.try_wait")


def attention(dtype: torch.dtype, width: int = 64, tile: int = 64, warps: int = 4) -> None:
    heads, length = 2, 200
    q, k, v = (normal(heads, length, width, dtype=dtype) for _ in range(3))
    out = torch.empty_like(q)
    kernel = attention_kernel[triton.cdiv(length, tile), heads](q, k, v, out, length, width, tile, num_warps=warps)
    scores = to_numpy(q) @ to_numpy(k).transpose(0, 2, 1) * width**-0.5
    weights = softmax_of(np.where(np.tri(length, dtype=bool), scores, -np.inf))
    # The weights and the result are each rounded once, by at most half of epsilon.
    allowed = torch.finfo(dtype).eps * (weights @ abs(to_numpy(v)))
    np.testing.assert_array_less(abs(to_numpy(out) - weights @ to_numpy(v)), allowed)
    require_instructions(
        kernel, product_instruction(dtype), r"cp\.async", WGMMA_FROM_REGISTERS if has_wgmma() else "ldmatrix"
    )


def cases(everything: bool) -> dict[str, Callable[[], None]]:
    found: dict[str, Callable[[], None]] = {
        "softmax": softmax,
        "f16 product": partial(matmul, torch.float16, by_column=(False, False)),
        "attention": partial(attention, torch.float16),
    }
    if has_wgmma():
        found["product with tensor descriptors"] = described_matmul
    if not everything:
        return found
    found |= {
        "bf16 product of transposes": partial(matmul, torch.bfloat16, (128, 128, 32), (True, True), warps=8, stages=4),
        "f16 product with f16 sums": partial(matmul, torch.float16, (64, 256, 16), sum_dtype=torch.float16),
        "f16 product of narrow tiles": partial(matmul, torch.float16, (64, 16, 32), (True, False), stages=2),
        "f16 product without a pipeline": partial(matmul, torch.float16, (128, 32, 64), (False, False), stages=1),
        "tf32 product": partial(matmul, torch.float32, (64, 64, 32)),
        "f64 product": partial(matmul, torch.float64, (32, 32, 16), sum_dtype=torch.float64),
        "int8 product": partial(matmul, torch.int8, sum_dtype=torch.int32),
        "bf16 attention": partial(attention, torch.bfloat16, width=128, tile=128, warps=8),
    }
    if has_wgmma():
        found |= {f"tensor copy of {rank} axes": partial(described_copy, rank) for rank in (4, 5)}
    if torch.cuda.get_device_capability() >= (8, 9):
        found["e4m3 casts"] = partial(casts, torch.float8_e4m3fn)
        found["e5m2 casts"] = partial(casts, torch.float8_e5m2)
        found["e4m3 product"] = partial(matmul, torch.float8_e4m3fn, (64, 64, 128))
        found["e5m2 product"] = partial(matmul, torch.float8_e5m2, (64, 32, 32))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every type and layout")
    for name, case in cases(parser.parse_args().all).items():
        case()
        print(f"ok: {name}", flush=True)


if __name__ == "__main__":
    main()
