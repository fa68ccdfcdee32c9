import triton
import triton.language as tl


@triton.jit
def scale(x, y, factor, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    tl.store(y + offsets, tl.load(x + offsets, inside) * factor, inside)


@triton.jit
def softmax(x, y, count, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    start = tl.program_id(0) * count
    row = tl.load(x + start + columns, columns < count, float("-inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + start + columns, powers / tl.sum(powers), columns < count)
