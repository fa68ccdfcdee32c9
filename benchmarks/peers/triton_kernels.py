"""Triton kernels with the inputs, outputs and accuracy of the workloads of the same names.

They are written to be hard to beat. The row length N is a compile-time constant, so a row that fills its block needs no
mask. A row is read once and stays in registers. All arithmetic is in f32.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)
# GELU's tanh form is h * sigmoid(h * (A + B * h^2)).
GELU_A = tl.constexpr(1.5957691216057308)
GELU_B = tl.constexpr(0.07135481627260025)


@triton.jit
def load(pointer, columns, N: tl.constexpr, BLOCK: tl.constexpr, other: tl.constexpr = 0.0):
    if N % BLOCK == 0:
        values = tl.load(pointer + columns)
    else:
        values = tl.load(pointer + columns, columns < N, other)
    return values.to(tl.float32)


@triton.jit
def store(pointer, columns, values, N: tl.constexpr, BLOCK: tl.constexpr):
    if N % BLOCK == 0:
        tl.store(pointer + columns, values)
    else:
        tl.store(pointer + columns, values, columns < N)


@triton.jit
def gelu_denominator(h):
    return 1 + tl.exp2(h * (h * h * (-LOG2_E * GELU_B) + (-LOG2_E * GELU_A)))


@triton.jit
def bias_gelu(x, b, y, N: tl.constexpr, BLOCK: tl.constexpr, ROWS: tl.constexpr):
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    first = tl.program_id(0) * (ROWS * N)
    bias = load(b, columns, N, BLOCK)
    for row in tl.static_range(ROWS):
        h = load(x + first + row * N, columns, N, BLOCK) + bias
        store(y + first + row * N, columns, h / gelu_denominator(h), N, BLOCK)


@triton.jit
def gelu_backward(dy, x, b, dx, N: tl.constexpr, BLOCK: tl.constexpr, ROWS: tl.constexpr):
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    first = tl.program_id(0) * (ROWS * N)
    bias = load(b, columns, N, BLOCK)
    for row in tl.static_range(ROWS):
        h = load(x + first + row * N, columns, N, BLOCK) + bias
        s = 1 / gelu_denominator(h)
        slope = s + s * (1 - s) * h * (h * h * (3 * GELU_B) + GELU_A)
        store(dx + first + row * N, columns, load(dy + first + row * N, columns, N, BLOCK) * slope, N, BLOCK)


@triton.jit
def softmax_inner(x, y, N: tl.constexpr, BLOCK: tl.constexpr):
    start, columns = tl.program_id(0) * N, tl.arange(0, BLOCK)
    row = load(x + start, columns, N, BLOCK, float("-inf"))
    e = tl.exp(row - tl.max(row, 0))
    store(y + start, columns, e * (1 / tl.sum(e, 0)), N, BLOCK)


@triton.jit
def softmax_inner_backward(dy, y, dx, N: tl.constexpr, BLOCK: tl.constexpr):
    start, columns = tl.program_id(0) * N, tl.arange(0, BLOCK)
    g, p = load(dy + start, columns, N, BLOCK), load(y + start, columns, N, BLOCK)
    store(dx + start, columns, p * (g - tl.sum(g * p, 0)), N, BLOCK)


@triton.jit
def layer_norm(x, w, b, y, mu, rstd, eps, N: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = load(x + row * N, columns, N, BLOCK)
    mean = tl.sum(values, 0) * (1 / N)
    centred = values - mean
    if N != BLOCK:
        centred = tl.where(columns < N, centred, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 0) * (1 / N) + eps)
    store(y + row * N, columns, centred * scale * load(w, columns, N, BLOCK) + load(b, columns, N, BLOCK), N, BLOCK)
    tl.store(mu + row, mean)
    tl.store(rstd + row, scale)


@triton.jit
def rms_norm(x, w, y, rstd, eps, N: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = load(x + row * N, columns, N, BLOCK)
    scale = tl.rsqrt(tl.sum(values * values, 0) * (1 / N) + eps)
    store(y + row * N, columns, values * scale * load(w, columns, N, BLOCK), N, BLOCK)
    tl.store(rstd + row, scale)


# In the two backward passes, a program takes many rows and leaves its column sums for sum_partials.


@triton.jit
def layer_norm_backward(dy, x, w, mu, rstd, dx, partial_dw, partial_db, M, N: tl.constexpr, BLOCK: tl.constexpr):
    program, columns = tl.program_id(0), tl.arange(0, BLOCK)
    weight = load(w, columns, N, BLOCK)
    dw, db = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for row in range(program, M, tl.num_programs(0)):
        scale = tl.load(rstd + row)
        xhat = (load(x + row * N, columns, N, BLOCK) - tl.load(mu + row)) * scale
        incoming = load(dy + row * N, columns, N, BLOCK)
        g = incoming * weight
        shift, tilt = tl.sum(g, 0) * (1 / N), tl.sum(g * xhat, 0) * (1 / N)
        store(dx + row * N, columns, scale * (g - shift - xhat * tilt), N, BLOCK)
        dw += incoming * xhat
        db += incoming
    store(partial_dw + program * N, columns, dw, N, BLOCK)
    store(partial_db + program * N, columns, db, N, BLOCK)


@triton.jit
def rms_norm_backward(dy, x, w, rstd, dx, partial_dw, M, N: tl.constexpr, BLOCK: tl.constexpr):
    program, columns = tl.program_id(0), tl.arange(0, BLOCK)
    weight = load(w, columns, N, BLOCK)
    dw = tl.zeros([BLOCK], tl.float32)
    for row in range(program, M, tl.num_programs(0)):
        scale = tl.load(rstd + row)
        xhat = load(x + row * N, columns, N, BLOCK) * scale
        incoming = load(dy + row * N, columns, N, BLOCK)
        g = incoming * weight
        store(dx + row * N, columns, scale * (g - xhat * (tl.sum(g * xhat, 0) * (1 / N))), N, BLOCK)
        dw += incoming * xhat
    store(partial_dw + program * N, columns, dw, N, BLOCK)


@triton.jit
def sum_partials(partial, total, count, N: tl.constexpr, BLOCK: tl.constexpr, ROWS: tl.constexpr):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    sums = tl.zeros([ROWS, BLOCK], tl.float32)
    for first in range(0, count, ROWS):
        inside = (first + rows < count) & (columns[None, :] < N)
        sums += tl.load(partial + (first + rows) * N + columns[None, :], inside, 0.0)
    store(total, columns, tl.sum(sums, 0), N, BLOCK)
