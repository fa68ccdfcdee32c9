"""nvFuser's matrix products and attention. Their parameters are annotated as those of ops.py are."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from .errors import UnreadableError
from .fusion import Fusion
from .ops import ZERO, Tensor, broadcast, full, iota, permute, reduce, squeeze
from .pointwise import cast, pointwise, rounded, widened
from .values import BYTE_FLOATS, KINDS, Value, broadcast_extent, constant, listed, unify


def _check_factors(least_rank: int, *factors: Value) -> None:
    if min(len(one.shape) for one in factors) < least_rank:
        raise UnreadableError(f"each operand needs {least_rank} or more axes")
    if len(types := sorted({one.dtype for one in factors})) > 1 or types == ["bool"]:
        raise UnreadableError(f"the operands need one type of number, not {' and '.join(types)}")


def _transposed(x: Value) -> Value:
    return permute(x, [*range(len(x.shape) - 2), -1, -2])


def _product(a: Value, b: Value) -> Value:
    """Of matrices. The result is not yet rounded."""
    unify(a.shape[-1], b.shape[-2])
    batch = (
        functools.reduce(broadcast_extent, (one.shape[axis] for one in (a, b) if -axis <= len(one.shape)))
        for axis in range(-max(len(a.shape), len(b.shape)), -2)
    )
    dtype = "f32" if a.dtype in BYTE_FLOATS else a.dtype
    return Value(f"matmul({a.text}, {b.text})", dtype, (*batch, a.shape[-2], b.shape[-1]))


def _product_of_any_rank(a: Value, b: Value) -> Value:
    """A vector is a row on the left and a column on the right, and its new axis is dropped again."""
    left = broadcast(a, [True, False]) if len(a.shape) == 1 else a
    right = broadcast(b, [False, True]) if len(b.shape) == 1 else b
    return squeeze(_product(left, right), [axis for axis, one in ((-2, a), (-1, b)) if len(one.shape) == 1])


def matmul(arg1: Tensor, arg2: Tensor) -> Value:
    _check_factors(1, arg1, arg2)
    return rounded(_product_of_any_rank(arg1, arg2))


def linear(arg1: Tensor, arg2: Tensor, bias: Tensor | None = None) -> Value:
    _check_factors(1, arg1, arg2)
    if len(arg2.shape) > 2:
        raise UnreadableError(f"a weight has 1 or 2 axes, not {len(arg2.shape)}")
    product = _product_of_any_rank(arg1, _transposed(arg2) if len(arg2.shape) == 2 else arg2)
    return rounded(product) if bias is None else cast(pointwise("add", product, bias), product.dtype)


def _wide_product(a: Value, b: Value) -> Value:
    """The first operand is rounded to the type of the second, as flash attention does."""
    wide = widened(b.dtype)
    return _product(cast(cast(a, b.dtype), wide), cast(b, wide))


def _scale(query: Value, given: Value | None) -> Value:
    return given or pointwise("rsqrt", cast(query.shape[-1], "f64"))


def _scores(
    query: Value,
    key: Value,
    is_causal: Value | None,
    scale: Value,
    bias: Value | None = None,
    mask: Value | None = None,
) -> Value:
    if KINDS[query.dtype] < 2:
        raise UnreadableError(f"attention takes floats, not {query.dtype}")
    scores = pointwise("mul", _wide_product(query, _transposed(key)), scale)
    if bias is not None:
        scores = pointwise("add", scores, bias)
    if mask is not None:
        scores = pointwise("where", mask, scores, constant(-math.inf))
    if is_causal is not None and is_causal.fixed() != 0:
        is_seen = pointwise("le", iota(key.shape[-2]), broadcast(iota(query.shape[-2]), [False, True]))
        if is_causal.fixed() is None:
            is_seen = pointwise("logical_or", is_seen, pointwise("logical_not", is_causal))
        scores = pointwise("where", is_seen, scores, constant(-math.inf))
    return scores


def _drops(probability: Value | None) -> bool:
    return probability is not None and probability.fixed() != 0


def _dropped(x: Value, probability: Value | None, seed: Value) -> Value:
    if probability is None or not _drops(probability):
        return x
    drawn = Value(f"rand({listed(x.shape)}, {seed.text})", "f32", x.shape)
    scaled = pointwise("mul", x, pointwise("reciprocal", pointwise("sub", constant(1.0), probability)))
    return pointwise("where", pointwise("ge", drawn, probability), scaled, constant(0.0))


def sdpfa_fwd(
    fusion: Fusion,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: Value | None = None,
    is_causal: Value | None = None,
    scale: Value | None = None,
    *,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> list[Value]:
    """The result, the logarithm of each row's sum, and the seed and offset of its dropout."""
    _check_factors(2, query, key, value)
    scores = fusion.named(_scores(query, key, is_causal, _scale(query, scale), bias, mask), "scores")
    seed = fusion.new_seed() if _drops(dropout_p) else ZERO
    weights = fusion.named(replace(scores, text=f"softmax({scores.text})"), "weights")
    result = _wide_product(_dropped(weights, dropout_p, seed), value)
    largest = fusion.named(reduce("max", scores, [-1], keepdim=True), "largest")
    total = reduce("sum", pointwise("exp", pointwise("sub", scores, largest)), [-1], keepdim=True)
    logarithm = pointwise("add", largest, pointwise("log", total))
    if bias is not None or mask is not None:
        # A row that sees no key gives zeros. Clearing its weights instead would keep the products in two kernels.
        is_empty = pointwise("eq", largest, constant(-math.inf))
        result, logarithm = (pointwise("where", is_empty, constant(0.0), one) for one in (result, logarithm))
    state = replace(full([], seed, "i64"), seed=seed), full([], ZERO, "i64")
    return [cast(result, query.dtype), cast(squeeze(logarithm, [-1]), "f32"), *state]


def sdpfa_bwd(
    fusion: Fusion,
    grad_output: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    logsumexp: Tensor,
    dropout_p: Value | None,
    is_causal: Value | None,
    philox_seed: Tensor,
    philox_offset: Tensor,
    scale: Value | None = None,
) -> list[Value]:
    """Kerf's seeds are numbers, so one that the script reads from an input becomes a new scalar."""
    _check_factors(2, grad_output, query, key, value, output)
    scale, seed = _scale(query, scale), (philox_seed.seed or fusion.new_seed()) if _drops(dropout_p) else ZERO
    logarithm = broadcast(logsumexp, [*[False] * (len(query.shape) - 1), True])
    scores = _scores(query, key, is_causal, scale)
    weights = fusion.named(pointwise("exp", pointwise("sub", scores, logarithm)), "weights")
    of_weights = _dropped(_wide_product(grad_output, _transposed(value)), dropout_p, seed)
    mean = reduce("sum", pointwise("mul", grad_output, output), [-1], keepdim=True)
    of_scores = fusion.named(pointwise("mul", weights, pointwise("sub", of_weights, mean)), "grad_scores")
    gradients = (
        pointwise("mul", _wide_product(of_scores, key), scale),
        pointwise("mul", _wide_product(_transposed(of_scores), query), scale),
        _wide_product(_transposed(_dropped(weights, dropout_p, seed)), grad_output),
    )
    return [cast(one, query.dtype) for one in gradients]


PRODUCTS: dict[str, Callable[..., object]] = {one.__name__: one for one in (matmul, linear, sdpfa_fwd, sdpfa_bwd)}
