"""nvFuser's ops that reduce, move or make elements. A parameter's annotation says how its argument is checked."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sized
from dataclasses import replace

from .errors import UnreadableError
from .fusion import Fusion
from .pointwise import cast, pointwise, rounded, widened
from .values import BYTE_FLOATS, KINDS, Form, Value, as_extent, broadcast_extent, constant, fix, listed, unify

Tensor = Value
Extent = Value
DType = str
ZERO, ONE = constant(0), constant(1)


def _axis(dim: int, rank: int) -> int:
    if not -rank <= dim < rank:
        raise UnreadableError(f"axis {dim} is out of range for {rank} axes")
    return dim % rank


def _axes(dims: list[int], rank: int) -> list[int]:
    axes = [_axis(dim, rank) for dim in dims]
    if len(set(axes)) != len(axes):
        raise UnreadableError(f"{dims} names an axis twice")
    return axes


def _require_count(items: Sized, count: int, what: str) -> None:
    if len(items) != count:
        raise UnreadableError(f"expected {count} {what}, not {len(items)}")


def _product(extents: Iterable[Value]) -> Value:
    return functools.reduce(functools.partial(pointwise, "mul"), extents, ONE)


def _call(function: str, x: Value, shape: Iterable[Value], *arguments: object) -> Value:
    return Value(f"{function}({', '.join(map(str, (x.text, *arguments)))})", x.dtype, tuple(shape))


def _with_extent(x: Value, axis: int, *extents: Value) -> tuple[Value, ...]:
    return (*x.shape[:axis], *extents, *x.shape[axis + 1 :])


def _reshaped(x: Value, shape: list[Value]) -> Value:
    return x if listed(shape) == listed(x.shape) else _call("reshape", x, shape, listed(shape))


def _reduced(function: str, x: Value, dims: list[int] | None, keepdim: bool, *more: str) -> Value:
    axes = _axes(dims, len(x.shape)) if dims and x.shape else list(range(len(x.shape)))
    shape = [ONE if axis in axes else extent for axis, extent in enumerate(x.shape) if keepdim or axis not in axes]
    return _call(function, x, shape, f"axes={axes}", *["keepdim=true"] * keepdim, *more)


def reduce(
    op: str, arg: Tensor, dims: list[int] | None = None, keepdim: bool = False, dtype: DType | None = None
) -> Value:
    counts = op in ("sum", "prod") and KINDS[dtype or arg.dtype] < 2
    dtype = dtype or ("i64" if counts else arg.dtype)
    dtype = "f32" if dtype in BYTE_FLOATS else dtype
    result = _reduced(op, cast(arg, dtype), dims, keepdim)
    return cast(replace(result, dtype="i64"), dtype) if counts else rounded(result)


def var_mean(arg: Tensor, dims: list[int], correction: int = 1, keepdim: bool = False) -> list[Value]:
    if KINDS[arg.dtype] < 2:
        raise UnreadableError(f"a variance is taken of floats, not of {arg.dtype}")
    x = cast(arg, widened(arg.dtype))
    return [_reduced("var", x, dims, keepdim, f"correction={correction}"), _reduced("mean", x, dims, keepdim)]


def var(arg: Tensor, dims: list[int], correction: int = 1, keepdim: bool = False) -> Value:
    return var_mean(arg, dims, correction, keepdim)[0]


def welford(arg: Tensor, dims: list[int]) -> list[Value]:
    variance, mean = var_mean(arg, dims, 0)
    count = _product(arg.shape[axis] for axis in _axes(dims, len(arg.shape)))
    squares = pointwise("mul", variance, count)
    return [cast(mean, arg.dtype), cast(squares, arg.dtype), full(list(mean.shape), count, "i64")]


def reshape(arg: Tensor, new_shape: list[Extent]) -> Value:
    total, given = _product(arg.shape), _product(extent for extent in new_shape if extent.fixed() != -1)
    shape = [as_extent(pointwise("div", total, given)) if extent.fixed() == -1 else extent for extent in new_shape]
    before, after = total.known(), _product(shape).known()
    if None not in (before, after) and before != after:
        raise UnreadableError(f"cannot reshape {before} elements to {[extent.known() for extent in new_shape]}")
    unify(total, _product(shape))
    return _reshaped(arg, shape)


def expand(arg: Tensor, shape: list[Extent]) -> Value:
    if len(shape) < len(arg.shape):
        raise UnreadableError(f"cannot expand {len(arg.shape)} axes to {len(shape)}")
    old = [ONE] * (len(shape) - len(arg.shape)) + list(arg.shape)
    new = [
        have if wish.fixed() == -1 else unify(broadcast_extent(have, wish), wish)
        for have, wish in zip(old, shape, strict=True)
    ]
    grows = any(have.fixed() == 1 and wish.fixed() != 1 for have, wish in zip(old, new, strict=True))
    return _call("expand", arg, new, listed(new)) if grows or len(new) > len(arg.shape) else arg


def broadcast(arg: Tensor, is_broadcast_dim: list[int]) -> Value:
    _require_count([flag for flag in is_broadcast_dim if not flag], len(arg.shape), "axes that are not new")
    extents = iter(arg.shape)
    return _reshaped(arg, [ONE if is_new else next(extents) for is_new in is_broadcast_dim])


def broadcast_in_dim(arg: Tensor, shape: list[Extent], broadcast_dims: list[int]) -> Value:
    axes = _axes(broadcast_dims, len(shape))
    _require_count(axes, len(arg.shape), "broadcast_dims")
    if axes != sorted(axes):
        raise UnreadableError("broadcast_dims must ascend")
    return expand(
        broadcast(arg, [axis not in axes for axis in range(min(axes, default=len(shape)), len(shape))]), shape
    )


def squeeze(arg: Tensor, dims: list[int], squeeze_expanded: bool = False) -> Value:
    axes = _axes(dims, len(arg.shape))
    for axis in axes:
        if squeeze_expanded and arg.shape[axis].fixed() != 1:
            arg = _sliced(arg, axis, ZERO, ONE)
        unify(arg.shape[axis], ONE)
    return _reshaped(arg, [extent for axis, extent in enumerate(arg.shape) if axis not in axes])


def permute(arg: Tensor, dims: list[int]) -> Value:
    _require_count(dims, len(arg.shape), "dims")
    axes = _axes(dims, len(arg.shape))
    return _call("permute", arg, (arg.shape[axis] for axis in axes), axes)


def _clamped(position: Value, low: Value, extent: Value) -> Value:
    """A slice's bound, which nvFuser clamps and Kerf checks."""
    if (position.fixed() or 0) >= 2**31 - 1 and (extent.known() or 0) < 2**31 - 1:
        return extent
    if (position.known() or 0) < 0:
        position = pointwise("add", extent, position)
    at, least, most = position.known(), low.known(), extent.known()
    if at is None or least is None or most is None or least <= at <= most:
        return position
    fix(position)
    return fix(low if at < least else extent)


def _sliced(x: Value, axis: int, start: Value, stop: Value) -> Value:
    extent = x.shape[axis]
    start = _clamped(start, ZERO, extent)
    stop = _clamped(stop, start, extent)
    if stop.text == extent.text or (stop.known() is not None and stop.known() == extent.known()):
        stop = unify(extent, stop)
        if start.fixed() == 0:
            return x
    return _call("slice", x, _with_extent(x, axis, pointwise("sub", stop, start)), axis, start.text, stop.text)


def slice_(
    arg: Tensor, start_indices: list[Extent], end_indices: list[Extent], strides: list[int] | None = None
) -> Value:
    if set(strides or []) - {1}:
        raise UnreadableError("nvFuser slices only with strides of 1")
    _require_count(start_indices, len(arg.shape), "start_indices")
    _require_count(end_indices, len(arg.shape), "end_indices")
    for axis, (start, stop) in enumerate(zip(start_indices, end_indices, strict=True)):
        arg = _sliced(arg, axis, start, stop)
    return arg


def pad(arg: Tensor, pad_widths: list[Extent], value: Value | None = None) -> Value:
    if len(pad_widths) % 2 or len(pad_widths) > 2 * len(arg.shape):
        raise UnreadableError(f"expected up to {len(arg.shape)} pairs of widths, not {len(pad_widths)} widths")
    fill = ZERO if value is None else value if value.form < Form.TENSOR else fix(value)
    x = arg
    for pair, (before, after) in enumerate(zip(pad_widths[::2], pad_widths[1::2], strict=True)):
        axis = len(arg.shape) - 1 - pair
        if (before.fixed(), after.fixed()) != (0, 0):
            extent = pointwise("add", pointwise("add", before, x.shape[axis]), after)
            x = _call("pad", x, _with_extent(x, axis, extent), axis, before.text, after.text, fill.text)
    return replace(x if fill.fixed() == 0 else rounded(x), unpadded=arg)


def cat(tensors: list[Tensor], dim: int = 0, manual_padding: bool = False) -> Value:
    parts = [part.unpadded or part for part in tensors] if manual_padding else tensors
    if len({(len(part.shape), part.dtype) for part in parts}) != 1:
        raise UnreadableError("'cat' takes one or more tensors of one rank and type")
    axis = _axis(dim, len(parts[0].shape))
    shape = [
        functools.reduce(functools.partial(pointwise, "add") if at == axis else unify, extents)
        for at, extents in enumerate(zip(*(part.shape for part in parts), strict=True))
    ]
    if manual_padding:
        unify(shape[axis], tensors[0].shape[axis])
    return Value(f"concat({listed(parts)}, {axis})", parts[0].dtype, tuple(shape))


def _looked_up(function: str, x: Value, axis: int, index: Value, shape: Iterable[Value]) -> Value:
    return _call(function, x, shape, axis, _index(index))


def select(arg: Tensor, index: Value, dim: int) -> Value:
    axis = _axis(dim, len(arg.shape))
    return _looked_up("index_select", arg, axis, index, _with_extent(arg, axis, *index.shape))


def index_select(arg: Tensor, index: Tensor, dim: int) -> Value:
    # The direct printer shows the index after nvFuser has given it the table's rank.
    return select(arg, _reshaped(index, [_product(index.shape)]), dim)


def gather(broadcasts_index: bool, arg: Tensor, index: Tensor, dim: int) -> Value:
    _require_count(index.shape, len(arg.shape), "axes in the index")
    axis = _axis(dim, len(arg.shape))
    shape = list(index.shape)
    for other in (other for other in range(len(shape)) if other != axis):
        if not broadcasts_index and (shape[other].known() or 0) < (arg.shape[other].known() or 0):
            arg = _sliced(arg, other, ZERO, shape[other])
        shape[other] = broadcast_extent(arg.shape[other], shape[other])
    table = expand(arg, [*shape[:axis], arg.shape[axis], *shape[axis + 1 :]])
    return _looked_up("gather", table, axis, expand(index, shape), shape)


def embedding_fwd(input: Tensor, weight: Tensor, padding_idx: object = None, max_norm: object = None) -> Value:
    if max_norm is not None:
        raise UnreadableError("Kerf lacks an embedding with max_norm")
    return select(weight, input, 0)


def _index(index: Value) -> str:
    if KINDS[index.dtype] != 1:
        raise UnreadableError(f"an index must be an integer, not {index.dtype}")
    return index.text


def scatter(arg: Tensor, index: Tensor, src: Value, dim: int) -> Value:
    """As in PyTorch, the index may be smaller than both the source and the tensor."""
    _require_count(index.shape, len(arg.shape), "axes in the index")
    axis = _axis(dim, len(arg.shape))
    src = full(list(index.shape), src, arg.dtype) if src.is_scalar else cast(src, arg.dtype)
    _require_count(src.shape, len(arg.shape), "axes in the source")
    for other, extent in enumerate(index.shape):
        if (extent.known() or 0) < (src.shape[other].known() or 0):
            src = _sliced(src, other, ZERO, extent)
        unify(src.shape[other], extent)
    for other, extent in enumerate(index.shape):
        if other != axis and (extent.known() or 0) < (arg.shape[other].known() or 0):
            written = scatter(_sliced(arg, other, ZERO, extent), index, src, dim)
            return replace(cat([written, _sliced(arg, other, extent, arg.shape[other])], other), shape=arg.shape)
        if other != axis:
            unify(arg.shape[other], extent)
    return _call("scatter", arg, arg.shape, axis, _index(index), src.text)


def index_put_accumulate(acc: Tensor, index: Tensor, value: Tensor) -> Value:
    _require_count(value.shape, max(len(acc.shape), 1), "axes in the value")
    index = _reshaped(index, [_product(index.shape)])
    for extent, other in zip((*index.shape, *acc.shape[1:]), value.shape, strict=True):
        unify(extent, other)
    return rounded(_call("index_add", acc, acc.shape, 0, _index(index), cast(value, acc.dtype).text))


def scan(function: str, arg: Tensor, dim: int, init: Value | None = None) -> Value:
    """Unlike PyTorch's, it keeps its operand's type."""
    widens = function in ("cumsum", "cumprod") and KINDS[arg.dtype] < 2
    result = _call(function, arg, arg.shape, _axis(dim, len(arg.shape)))
    result = replace(result, dtype="i64") if widens else result
    if init is not None:
        combiner = {"cumsum": "add", "cumprod": "mul", "cummax": "maximum", "cummin": "minimum"}[function]
        result = pointwise(combiner, result, cast(init, result.dtype))
    return rounded(result) if result.dtype == arg.dtype else cast(result, arg.dtype)


def _ordered(arg: Value, axis: int, descending: bool) -> list[Value]:
    values, positions = (_call(f, arg, arg.shape, axis, *["descending=true"] * descending) for f in ("sort", "argsort"))
    return [values, replace(positions, dtype="i64")]


def argsort(arg: Tensor, dim: int, descending: bool = False, stable: bool = False) -> Value:
    return _ordered(arg, _axis(dim, len(arg.shape)), descending)[1]


def topk(arg: Tensor, k: Extent, dim: int = -1, largest: bool = True, sorted: bool = False) -> list[Value]:
    axis = _axis(dim, len(arg.shape))
    count, most = k.known(), arg.shape[axis].known()
    if count is not None and not 0 <= count <= (count if most is None else most):
        raise UnreadableError(f"k is {count}, and the axis has {most} elements")
    shape = _with_extent(arg, axis, k)
    return [_call("slice", whole, shape, axis, 0, k.text) for whole in _ordered(arg, axis, largest)]


def full(shape: list[Extent], fill_value: Value, dtype: DType) -> Value:
    if fill_value.form == Form.TENSOR:
        return _call("expand", cast(fill_value, dtype), shape, listed(shape))
    return Value(f"full({listed(shape)}, {fill_value.text}, {dtype})", dtype, tuple(shape))


def iota(length: Extent, start: Value | None = None, step: Value | None = None, dtype: DType = "i64") -> Value:
    x = Value(f"iota({length.text}, {widened(dtype)})", widened(dtype), (length,))
    for op, operand, neutral in (("mul", step, 1), ("add", start, 0)):
        if operand is not None and operand.fixed() != neutral:
            x = pointwise(op, x, cast(operand, x.dtype))
    return cast(x, dtype)


def triu(input: Tensor, diagonal: int = 0) -> Value:
    rows, columns = (input.shape[_axis(axis, len(input.shape))] for axis in (-2, -1))
    kept = pointwise("ge", iota(columns), broadcast(iota(rows, constant(diagonal)), [False, True]))
    return pointwise("where", kept, input, constant(False))


def random(
    is_normal: bool,
    fusion: Fusion,
    minval: Value,
    maxval: Value,
    shape: list[Extent],
    dtype: DType = "f32",
    rng_seed: Value | None = None,
    rng_offset: Value | None = None,
) -> Value:
    """For a normal distribution, `minval` is the mean and `maxval` the deviation."""
    seed = fusion.new_seed() if rng_seed is None else pointwise("add", rng_seed, rng_offset or ZERO)
    text, scale = f"rand({listed(shape)}, {seed.text})", pointwise("sub", maxval, minval)
    if is_normal:  # Box and Muller
        angle = f"6.283185307179586 * rand({listed(shape)}, ~({seed.text}))"
        text, scale = f"sqrt(-2 * log1p(-{text})) * cos({angle})", maxval
    x = cast(Value(text, "f32", tuple(shape)), widened(dtype))
    return cast(pointwise("add", pointwise("mul", x, scale), minval), dtype)


def random_like(is_normal: bool, fusion: Fusion, arg: Tensor) -> Value:
    return random(is_normal, fusion, ZERO, ONE, list(arg.shape), arg.dtype)


def size(arg: Tensor, dim: int) -> Value:
    return arg.shape[_axis(dim, len(arg.shape))]


def shape(arg: Tensor) -> list[Value]:
    return list(arg.shape)


def at(arg: list[Extent], index: int) -> Value:
    return arg[_axis(index, len(arg))]


def cast_(arg: Value, dtype: DType) -> Value:
    return cast(arg, dtype)


def copy(arg: Value) -> Value:
    return replace(arg, memory_order=()) if arg.memory_order else arg


def stride_order_(arg: Tensor, stride_order: list[int]) -> Value:
    """The order ranks each axis by its stride."""
    if stride_order and sorted(stride_order) != list(range(len(arg.shape))):
        raise UnreadableError(f"stride_order must rank each of the {len(arg.shape)} axes once")
    order = sorted(range(len(stride_order)), key=stride_order.__getitem__, reverse=True)
    return copy(arg) if order == sorted(order) else replace(arg, memory_order=tuple(order))


def segment_set(arg: Tensor) -> Value:
    return _call("materialize", arg, arg.shape)


OPS: dict[str, Callable[..., object]] = {
    **{
        function.__name__.rstrip("_"): function
        for function in (
            *(var, var_mean, welford, reshape, expand, broadcast, broadcast_in_dim, squeeze, permute, slice_, pad, cat),
            *(select, index_select, embedding_fwd, full, iota, triu, size, shape, at, cast_, segment_set),
            *(scatter, index_put_accumulate, argsort, topk, stride_order_),
        )
    },
    **{op: functools.partial(reduce, op) for op in ("sum", "prod", "max", "min")},
    **dict.fromkeys(("set", "real"), copy),
    **{op: functools.partial(scan, op) for op in ("cumsum", "cumprod", "cummax", "cummin")},
    "view": reshape,
    "tensor_sizes": shape,
    "gather": functools.partial(gather, False),
    "take_along_axis": functools.partial(gather, True),
    "uniform": functools.partial(random, False),
    "normal": functools.partial(random, True),
    "rand_like": functools.partial(random_like, False),
    "randn_like": functools.partial(random_like, True),
}
