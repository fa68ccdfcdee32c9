# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
"""A product with an epilogue, and flash attention, as a user of Triton would write them.

An operand is a pointer, or with `described` a tensor descriptor, which Hopper reads by tensor copies. Nothing is masked
along an axis that the tiles divide.
"""

from typing import Any

import triton
import triton.language as tl

# So many rows of tiles run before the next column, and share what they read in L2.
BAND = tl.constexpr(8)
LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _inside(corner, extents, shape: tl.constexpr, is_even: tl.constexpr) -> Any:
    inside = tl.full(shape, True, tl.int1)
    if not is_even[0]:
        inside &= tl.arange(0, shape[0])[:, None] < extents[0] - corner[0]
    if not is_even[1]:
        inside &= tl.arange(0, shape[1])[None, :] < extents[1] - corner[1]
    return inside


@triton.jit
def _addresses(matrix, corner, width, shape: tl.constexpr) -> Any:
    offsets = tl.arange(0, shape[0])[:, None] * width + tl.arange(0, shape[1])[None, :]
    return matrix + (corner[0] * width + corner[1]) + offsets


@triton.jit
def _load(matrix, corner, extents, shape: tl.constexpr, is_even: tl.constexpr, described: tl.constexpr) -> Any:
    """A tile of a matrix that lies by rows, with zeros outside it."""
    if described:
        tile = matrix.load([corner[0], corner[1]])
    else:
        tile = tl.load(_addresses(matrix, corner, extents[1], shape), _inside(corner, extents, shape, is_even), 0)
    return tile


@triton.jit
def _store(matrix, corner, extents, tile, is_even: tl.constexpr, described: tl.constexpr) -> None:
    if described:
        matrix.store([corner[0], corner[1]], tile.to(matrix.dtype))
    else:
        at = _addresses(matrix, corner, extents[1], tile.shape)
        tl.store(at, tile, _inside(corner, extents, tile.shape, is_even))


@triton.jit
def _operand(
    matrix, corner, extents, shape: tl.constexpr, is_even: tl.constexpr, layout: tl.constexpr, described: tl.constexpr
) -> Any:
    """A matrix that lies by columns is read as its transpose, or through strides. The two cost different registers."""
    if layout == "transposed":
        corner, extents = (corner[1], corner[0]), (extents[1], extents[0])
        tile = _load(matrix, corner, extents, (shape[1], shape[0]), (is_even[1], is_even[0]), described).T
    elif layout == "strided":
        offsets = tl.arange(0, shape[0])[:, None] + tl.arange(0, shape[1])[None, :] * extents[0]
        at = matrix + (corner[0] + corner[1] * extents[0]) + offsets
        tile = tl.load(at, _inside(corner, extents, shape, is_even), 0)
    else:
        tile = _load(matrix, corner, extents, shape, is_even, described)
    return tile


@triton.jit
def _vector(vector, first, length, tile: tl.constexpr) -> Any:
    at = first + tl.arange(0, tile)
    return tl.load(vector + at, at < length).to(tl.float32)


@triton.jit
def _times_sigmoid(x, argument) -> Any:
    return tl.fdiv(x, 1 + tl.exp2(argument * -LOG2_E))


@triton.jit
def product(
    a,
    b,
    second_b,
    out,
    bias,
    residual,
    row_scale,
    scale,
    m,
    n,
    k,
    tile: tl.constexpr,
    is_even: tl.constexpr,
    layouts: tl.constexpr,
    sum_type: tl.constexpr,
    described: tl.constexpr,
) -> None:
    """What is None is left out. A bias is followed by GELU, and a second product is gated by the first."""
    in_band = BAND * tl.cdiv(n, tile[1])
    band, place = tl.program_id(0) // in_band, tl.program_id(0) % in_band
    height = min(tl.cdiv(m, tile[0]) - band * BAND, BAND)
    row, column = (band * BAND + place % height) * tile[0], place // height * tile[1]

    sums = tl.zeros((tile[0], tile[1]), sum_type)
    second_sums = sums
    for first in range(0, k, tile[2]):
        left = _operand(a, (row, first), (m, k), (tile[0], tile[2]), (is_even[0], is_even[2]), layouts[0], described)
        right = _operand(
            b, (first, column), (k, n), (tile[2], tile[1]), (is_even[2], is_even[1]), layouts[1], described
        )
        sums = tl.dot(left, right.to(left.dtype), sums, out_dtype=sum_type)
        if second_b is not None:
            right = _operand(
                second_b, (first, column), (k, n), (tile[2], tile[1]), (is_even[2], is_even[1]), layouts[1], described
            )
            second_sums = tl.dot(left, right, second_sums, out_dtype=sum_type)

    y = sums.to(tl.float32)
    if second_b is not None:
        y = _times_sigmoid(y, y) * second_sums
    if row_scale is not None:
        y *= _vector(row_scale, row, m, tile[0])[:, None]
    if scale is not None:
        y *= _vector(scale, column, n, tile[1])[None, :]
    if bias is not None:
        y += _vector(bias, column, n, tile[1])[None, :]
        # (1 + tanh(u)) / 2 is sigmoid(2 u).
        y = _times_sigmoid(y, y * (1.5957691216057308 + 0.07135481627260025 * y * y))
    if residual is not None:
        y += _load(residual, (row, column), (m, n), (tile[0], tile[1]), (is_even[0], is_even[1]), False)
    _store(out, (row, column), (m, n), y, (is_even[0], is_even[1]), described)


@triton.jit
def _attend(
    state, queries, k, v, head, keys, row, span, factor, tile: tl.constexpr, mask: tl.constexpr, described: tl.constexpr
) -> Any:
    """Takes the keys of `span` into the running softmax. `mask` says: by the end of the keys; by the diagonal."""
    largest, total, sums = state
    width: tl.constexpr = queries.shape[1]
    extents = (head + 1) * keys, width
    for first in range(span[0], span[1], tile[1]):
        corner = head * keys + first, 0
        scores = tl.dot(queries, _load(k, corner, extents, (tile[1], width), (not mask[0], True), described).T)
        others = first + tl.arange(0, tile[1])[None, :]
        if mask[1]:
            scores = tl.where(others <= row + tl.arange(0, tile[0])[:, None], scores, -float("inf"))
        elif mask[0]:
            scores = tl.where(others < keys, scores, -float("inf"))
        raised = tl.maximum(largest, tl.max(scores, 1) * factor)
        weights, decay = tl.exp2(scores * factor - raised[:, None]), tl.exp2(largest - raised)
        total = total * decay + tl.sum(weights, 1)
        values = _load(v, corner, extents, (tile[1], width), (not mask[0], True), described)
        sums = tl.dot(weights.to(values.dtype), values, sums * decay[:, None])
        largest = raised
    return largest, total, sums


@triton.jit
def attention(
    q,
    k,
    v,
    out,
    scale,
    rows,
    keys,
    width: tl.constexpr,
    tile: tl.constexpr,
    is_even: tl.constexpr,
    is_causal: tl.constexpr,
    described: tl.constexpr,
) -> None:
    """The heads of an operand are one matrix, and `scale` is positive. Only the keys and values may be described."""
    head, row = tl.program_id(1), tl.program_id(0) * tile[0]
    corner, extents = (head * rows + row, 0), ((head + 1) * rows, width)
    queries = _load(q, corner, extents, (tile[0], width), (is_even[0], True), False)
    state = (
        tl.full((tile[0],), -float("inf"), tl.float32),
        tl.zeros((tile[0],), tl.float32),
        tl.zeros((tile[0], width), tl.float32),
    )
    factor = scale * LOG2_E
    # Only the last tiles pay for a mask.
    whole = (row if is_causal else keys) // tile[1] * tile[1]
    state = _attend(state, queries, k, v, head, keys, row, (0, whole), factor, tile, (False, False), described)
    if is_causal or not is_even[1]:
        span = whole, min(row + tile[0], keys) if is_causal else keys
        state = _attend(
            state, queries, k, v, head, keys, row, span, factor, tile, (not is_even[1], is_causal), described
        )
    _store(out, corner, extents, state[2] * (1 / state[1])[:, None], (is_even[0], True), False)
