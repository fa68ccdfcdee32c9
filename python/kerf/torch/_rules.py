"""How each of PyTorch's ops reads in the fusion language.

A rule takes the arguments of its op, with nodes for tensors and symbolic numbers, and returns an expression. To
add an op, add its rule, and a line to python/tests/torch_ops_test.py.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch._inductor import inductor_prims
from torch.fx import Node
from torch.utils._python_dispatch import _disable_current_modes

from .._native import OpClass
from . import _pairs
from ._values import BYTE_FLOATS, TYPE_NAMES, Size, hint, is_tensor, value_of

aten = torch.ops.aten
prims = torch.ops.prims

_HALVES = (torch.float16, torch.bfloat16)
_SMALL_INTEGERS = (torch.uint8, torch.int8, torch.int16)
# A region can be split between ops but not within one, so each must stay well within a fusion's limits.
_MAX_PARTS = 1024


class UnsupportedError(Exception):
    """The op is left to PyTorch, for this reason."""


class Scope(Protocol):
    def name(self, node: Node) -> str: ...
    def extent(self, size: Size) -> str: ...
    def refuse_zero(self, divisor: str) -> None: ...


class Op:
    """The op that a rule translates."""

    def __init__(self, scope: Scope, result: torch.Tensor) -> None:
        self.extent, self._name, self.result = scope.extent, scope.name, result
        self.refuse_zero = scope.refuse_zero
        self.dtype = TYPE_NAMES[result.dtype]

    def operand(self, operand: Any, dtype: torch.dtype | None = None) -> str:
        """A tensor is cast to `dtype`, by default the result's, since the two languages promote differently."""
        if not isinstance(operand, Node):
            return _literal(operand)
        wanted = dtype or self.result.dtype
        text = self._name(operand)
        if not is_tensor(operand) or value_of(operand).dtype == wanted:
            return text
        if wanted in BYTE_FLOATS and not _saturates(wanted):
            raise UnsupportedError(f"a cast to {wanted}, which does not saturate")
        # On its way to a small integer, a float wraps in PyTorch and saturates in Kerf.
        if wanted in _SMALL_INTEGERS and value_of(operand).is_floating_point():
            text = f"cast({text}, i32)"
        return f"cast({text}, {TYPE_NAMES[wanted]})"

    def as_is(self, tensor: Node) -> str:
        return self._name(tensor)

    def shape(self, sizes: Sequence[Size] | None = None) -> str:
        return f"[{', '.join(map(self.extent, self.result.shape if sizes is None else sizes))}]"


@functools.cache
def _saturates(dtype: torch.dtype) -> bool:
    with _disable_current_modes():
        return bool(torch.tensor(math.inf, device="cpu").to(dtype).float().isfinite())


def _literal(number: object) -> str:
    if isinstance(number, bool):
        return str(number).lower()
    if isinstance(number, int) and number == -(2**63):
        return f"({number + 1} - 1)"
    if not isinstance(number, int | float) or (isinstance(number, int) and abs(number) >= 2**63):
        raise UnsupportedError(f"the operand {number}")
    return f"({number!r})" if repr(number).startswith("-") else repr(number)


def _size(argument: Any) -> Size:
    size: Size = value_of(argument) if isinstance(argument, Node) else argument
    return size


class Rule(NamedTuple):
    op_class: OpClass
    translate: Callable[..., str]
    # It computes nothing, so it takes 8-bit floats too.
    only_moves: bool


# By op, or by all of its overloads.
RULES: dict[object, Rule] = {}


def rule(
    op_class: OpClass, *ops: object, only_moves: bool = False
) -> Callable[[Callable[..., str]], Callable[..., str]]:
    def register(translate: Callable[..., str]) -> Callable[..., str]:
        RULES.update(dict.fromkeys(ops, Rule(op_class, translate, only_moves or op_class == OpClass.VIEW)))
        return translate

    return register


# Pointwise ops


def _formula(op: Op, formula: str, operands: Sequence[Any], on_bools: str | None = None) -> str:
    if op.result.dtype == torch.bool:
        if on_bools is None or not all(is_tensor(one) or isinstance(one, bool) for one in operands):
            raise UnsupportedError("arithmetic on bools")
        formula = on_bools
    # A tensor without axes, such as a loss scale, need not fit the half type of the tensor that it meets.
    others = [value_of(one) for one in operands if is_tensor(one) and value_of(one).dtype != op.result.dtype]
    if op.result.dtype in _HALVES and any(other.ndim == 0 for other in others):
        return f"cast({formula.format(*(op.operand(one, torch.float32) for one in operands))}, {op.dtype})"
    return formula.format(*map(op.operand, operands))


def _add_formula(name: str, formula: str, on_bools: str | None = None) -> None:
    rule(OpClass.POINTWISE, getattr(aten, name))(lambda op, *operands: _formula(op, formula, operands, on_bools))


def _add_predicate(name: str, formula: str, dtype: torch.dtype | None = None) -> None:
    def translate(op: Op, *operands: Any) -> str:
        values = [value_of(one) if is_tensor(one) else _example(one) for one in operands]
        common = dtype or torch.result_type(values[0], values[-1])
        # Only when told to does Kerf round to a half type, or wrap a number that it compares.
        is_cast = common in (*_HALVES, *_SMALL_INTEGERS, torch.int32)
        form = f"cast({{}}, {TYPE_NAMES[common]})" if is_cast else "{}"
        return formula.format(*(form.format(op.operand(one, common)) for one in operands))

    rule(OpClass.POINTWISE, getattr(aten, name))(translate)


def _example(number: Any) -> Any:
    return value_of(number).node.pytype(1) if isinstance(number, Node) else number


for _name in (
    *("abs", "exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "rsqrt", "reciprocal", "sin", "cos", "tan"),
    *("tanh", "asinh", "erf", "erfc", "sigmoid", "relu", "floor", "ceil", "round", "trunc", "silu"),
):
    _add_formula(_name, _name + "({0})")
_add_formula("atan2", "atan2({0}, {1})")
_add_formula("atan", "atan2({0}, 1)")
_add_formula("asin", "atan2({0}, sqrt((1 - {0}) * (1 + {0})))")
_add_formula("acos", "atan2(sqrt((1 - {0}) * (1 + {0})), {0})")
_add_formula("log10", f"log2({{0}}) * {math.log10(2)}")
_add_formula("frac", "{0} - trunc({0})")
for _name, _symbol in {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}.items():
    _add_formula(_name, f"{{0}} {_symbol} {{1}}", f"{{0}} {_symbol} {{1}}")
    _add_predicate(_name.replace("bitwise", "logical"), f"{{0}} {_symbol} {{1}}", torch.bool)
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _add_predicate(_name, f"{{0}} {_symbol} {{1}}")
_add_predicate("isnan", "isnan({0})")
_add_predicate("isinf", "isinf({0})")
_add_predicate("isposinf", "{0} == inf")
_add_predicate("isneginf", "{0} == -inf")
_add_predicate("logical_not", "~{0}", torch.bool)
_add_formula("bitwise_not", "~{0}", "~{0}")
_add_formula("bitwise_left_shift", "{0} << {1}")
_add_formula("bitwise_right_shift", "{0} >> {1}")
_add_formula("neg", "-{0}")
_add_formula("mul", "{0} * {1}", "{0} & {1}")
_add_formula("pow", "{0} ** {1}")
_add_formula("maximum", "maximum({0}, {1})", "{0} | {1}")
_add_formula("minimum", "minimum({0}, {1})", "{0} & {1}")
_add_formula("clamp_min", "clamp({0}, min={1})")
_add_formula("clamp_max", "clamp({0}, max={1})")


@rule(OpClass.POINTWISE, aten.sign, aten.sgn)
def _sign(op: Op, x: Node) -> str:
    """PyTorch's is 0 for NaN."""
    return _formula(op, "where(isnan({0}), 0, sign({0}))", [x])


@rule(OpClass.POINTWISE, aten.add)
def _add(op: Op, a: Any, b: Any, alpha: Any = 1) -> str:
    return (
        _formula(op, "{0} + {1}", [a, b], "{0} | {1}") if alpha == 1 else _formula(op, "{0} + {1} * {2}", [a, b, alpha])
    )


@rule(OpClass.POINTWISE, inductor_prims.fma)
def _fma(op: Op, a: Any, b: Any, c: Any) -> str:
    """Tracing makes it of the `addcmul_` and `add_` of an optimiser."""
    return _formula(op, "{0} * {1} + {2}", [a, b, c])


@rule(OpClass.POINTWISE, aten.sub)
def _sub(op: Op, a: Any, b: Any, alpha: Any = 1) -> str:
    return _formula(op, "{0} - {1}" if alpha == 1 else "{0} - {1} * {2}", [a, b, alpha])


@rule(OpClass.POINTWISE, aten.rsub)
def _rsub(op: Op, a: Any, b: Any, alpha: Any = 1) -> str:
    return _sub(op, b, a, alpha)


def _division(op: Op, formula: str, a: Any, b: Any) -> str:
    """On a CPU, PyTorch raises an error for an integer divisor of zero. On a GPU it gives any value."""
    is_safe = isinstance(b, int) and b % 2 ** (8 * op.result.itemsize) != 0
    if op.result.is_cpu and not op.result.is_floating_point() and not is_safe:
        op.refuse_zero(op.operand(b) if is_tensor(b) else f"cast({op.operand(b)}, {op.dtype})")
    return _formula(op, formula, [a, b])


def _add_division(name: str, formula: str) -> None:
    rule(OpClass.POINTWISE, getattr(aten, name))(lambda op, a, b: _division(op, formula, a, b))


_add_division("floor_divide", "{0} // {1}")
_add_division("remainder", "{0} % {1}")
_add_division("fmod", "fmod({0}, {1})")


@rule(OpClass.POINTWISE, aten.div, aten.true_divide)
def _div(op: Op, a: Any, b: Any, rounding_mode: str | None = None) -> str:
    return _division(
        op, {None: "{0} / {1}", "floor": "{0} // {1}", "trunc": "div_trunc({0}, {1})"}[rounding_mode], a, b
    )


@rule(OpClass.POINTWISE, aten.clamp)
def _clamp(op: Op, x: Node, min: Any = None, max: Any = None) -> str:
    bounds = {name: bound for name, bound in (("min", min), ("max", max)) if bound is not None}
    return _formula(op, f"clamp({{}}{''.join(f', {name}={{}}' for name in bounds)})", [x, *bounds.values()])


@rule(OpClass.POINTWISE, aten.where.self)
def _where(op: Op, condition: Node, a: Node, b: Node) -> str:
    return f"where({op.operand(condition, torch.bool)}, {op.operand(a)}, {op.operand(b)})"


@rule(OpClass.POINTWISE, aten.gelu)
def _gelu(op: Op, x: Node, approximate: str = "none") -> str:
    return f"gelu({op.operand(x)}, approximate={_literal(approximate == 'tanh')})"


@rule(OpClass.POINTWISE, aten.clone, aten._to_copy, aten.lift_fresh_copy, prims.convert_element_type, only_moves=True)
def _copy(op: Op, x: Node, *_: object, pin_memory: bool | None = None, **__: object) -> str:
    if pin_memory:
        raise UnsupportedError("pinned memory")
    return op.operand(x)


@rule(OpClass.POINTWISE, aten.copy.default, aten.copy_.default, only_moves=True)
def _overwrite(op: Op, _: Node, source: Node, non_blocking: bool = False) -> str:
    return f"expand({op.operand(source)}, {op.shape()})"


@rule(OpClass.POINTWISE, aten.fill.Scalar, aten.fill.Tensor, aten.zero.default, aten.full_like.default)
def _fill(op: Op, x: Node, value: Any = 0, pin_memory: bool | None = None, **_: object) -> str:
    if pin_memory:
        raise UnsupportedError("pinned memory")
    return _overwrite(op, x, value) if is_tensor(value) else _full(op, [], value)


# Sources


@rule(OpClass.POINTWISE, aten.full.default)
def _full(op: Op, _: object, value: Any, **__: object) -> str:
    return f"full({op.shape()}, {op.operand(value)}, {op.dtype})"


@rule(OpClass.POINTWISE, aten.empty.memory_format, aten.empty_strided.default, only_moves=True)
def _empty(op: Op, *_: object, **__: object) -> str:
    return f"cast(full({op.shape()}, 0, f32), {op.dtype})"


@rule(OpClass.POINTWISE, aten.scalar_tensor)
def _scalar_tensor(op: Op, value: Any, **_: object) -> str:
    return _full(op, [], value)


@rule(OpClass.POINTWISE, prims.iota)
def _iota(op: Op, _: object, start: Any, step: Any, **__: object) -> str:
    count = f"iota({op.extent(op.result.shape[0])}, {op.dtype})"
    return count if (start, step) == (0, 1) else f"{count} * {op.operand(step)} + {op.operand(start)}"


# Reductions


def _axes(x: Node, dim: int | Sequence[int] | None) -> list[int]:
    rank = value_of(x).ndim
    named = [dim] if isinstance(dim, int) else dim or range(rank)
    return [axis % rank for axis in named] if rank > 0 else []


def _narrowed(op: Op, total: str) -> str:
    """Kerf's sums and products of integers are i64."""
    return f"cast({total}, {op.dtype})" if op.result.dtype in (*_SMALL_INTEGERS, torch.int32, torch.bool) else total


def _add_reduction(name: str, *ops: object, on_bools: str | None = None) -> None:
    def translate(op: Op, x: Node, dim: Any = None, keepdim: bool = False, dtype: object = None) -> str:
        function = on_bools if op.result.dtype == torch.bool else name
        if function is None or (on_bools == name and dim is not None and not isinstance(dim, int) and not dim):
            raise UnsupportedError("a reduction of this type, or over no axis")
        operand = op.operand(x, torch.bool if on_bools == name else None)
        return _narrowed(op, f"{function}({operand}, {_axes(x, dim)}, keepdim={_literal(keepdim)})")

    rule(OpClass.REDUCTION, *ops)(translate)


_add_reduction("sum", aten.sum, on_bools="any")
_add_reduction("prod", aten.prod, on_bools="all")
_add_reduction("mean", aten.mean)
_add_reduction("max", aten.amax, aten.max.default, on_bools="any")
_add_reduction("min", aten.amin, aten.min.default, on_bools="all")
_add_reduction("any", aten.any, on_bools="any")
_add_reduction("all", aten.all, on_bools="all")


@rule(OpClass.REDUCTION, aten.var.correction)
def _var(op: Op, x: Node, dim: Any = None, correction: Any = None, keepdim: bool = False) -> str:
    lost = op.operand(1 if correction is None else correction)
    return f"var({op.operand(x)}, {_axes(x, dim)}, keepdim={_literal(keepdim)}, correction={lost})"


@rule(OpClass.REDUCTION, aten._softmax.default)
def _softmax(op: Op, x: Node, dim: int, half_to_float: bool) -> str:
    """As the layer, which alone may multiply by the reciprocal of its sum."""
    if op.result.ndim == 0:
        return f"reshape(softmax(reshape({op.operand(x)}, [1])), [])"
    return f"softmax({op.operand(x)}, {dim})"


def _add_position(name: str) -> None:
    def translate(op: Op, x: Node, dim: int | None = None, keepdim: bool = False) -> str:
        if dim is None or value_of(x).ndim == 0:
            return f"reshape({name}(reshape({op.as_is(x)}, [-1]), 0), {op.shape()})"
        return f"{name}({op.as_is(x)}, {dim}, keepdim={_literal(keepdim)})"

    rule(OpClass.REDUCTION, getattr(aten, name))(translate)


_add_position("argmax")
_add_position("argmin")


# Matrix products. _products.py says which are taken, and _attention.py has the rules for attention.


def _product(op: Op, a: Node, b: Node, out_dtype: object = None) -> str:
    if op.result.dtype == torch.bool:
        raise UnsupportedError("arithmetic on bools")
    left = op.operand(a) if value_of(a).ndim > 1 else f"unsqueeze({op.operand(a)}, 0)"
    if value_of(b).ndim > 1:
        return f"matmul({left}, {op.operand(b)})"
    return f"reshape(matmul({left}, unsqueeze({op.operand(b)}, 1)), {op.shape()})"


def _product_and_sum(op: Op, x: Node, a: Node, b: Node, out_dtype: object = None, beta: Any = 1, alpha: Any = 1) -> str:
    """A term whose factor is 0 is not read, so it may hold NaN."""
    terms = [
        text if factor == 1 else f"{text} * {op.operand(factor)}"
        for text, factor in ((_product(op, a, b), alpha), (op.operand(x), beta))
        if factor != 0
    ]
    if not op.result.is_floating_point() and not all(isinstance(one, int) for one in (alpha, beta)):
        raise UnsupportedError("a factor that is no integer")
    return f"expand({' + '.join(terms)}, {op.shape()})" if terms else _full(op, [], 0)


PRODUCTS: dict[object, Callable[..., str]] = {
    **dict.fromkeys((aten.mm, aten.bmm, aten.mv, aten.dot, aten._int_mm), _product),
    **dict.fromkeys((aten.addmm, aten.baddbmm, aten.addmv), _product_and_sum),
}
for _op, _translate in PRODUCTS.items():
    rule(OpClass.OPAQUE, _op)(_translate)


# Scans and sorts


def _add_total(name: str) -> None:
    def translate(op: Op, x: Node, dim: int, dtype: object = None) -> str:
        return _narrowed(op, f"{name}({op.operand(x)}, {dim})") if op.result.ndim else op.operand(x)

    rule(OpClass.REDUCTION, getattr(aten, name).default)(translate)


_add_total("cumsum")
_add_total("cumprod")


def _key(op: Op, x: Node) -> str:
    """Rounded, so that the same elements tie as in PyTorch."""
    dtype = value_of(x).dtype
    return f"cast({op.as_is(x)}, {TYPE_NAMES[dtype]})" if dtype in _HALVES else op.as_is(x)


def _add_order(name: str, whole: object, first: object) -> None:
    @rule(OpClass.REDUCTION, whole)
    def ordered(op: Op, x: Node, dim: int, descending: bool) -> str:
        return f"{name}({_key(op, x)}, {dim}, descending={_literal(descending)})"

    @rule(OpClass.REDUCTION, first)
    def selected(op: Op, x: Node, _: object, dim: int, largest: bool) -> str:
        return f"slice({ordered(op, x, dim, largest)}, {dim}, 0, {op.extent(op.result.shape[dim])})"


_add_order("sort", _pairs.SORT, _pairs.TOPK)
_add_order("argsort", _pairs.ARGSORT, _pairs.ARGTOPK)
rule(OpClass.REDUCTION, _pairs.CUMMAX)(lambda op, x, dim: f"cummax({_key(op, x)}, {dim})")
rule(OpClass.REDUCTION, _pairs.CUMMIN)(lambda op, x, dim: f"cummin({_key(op, x)}, {dim})")


# Views


@rule(OpClass.VIEW, aten.view.default, aten._unsafe_view, aten.squeeze, aten.unsqueeze)
def _reshape(op: Op, x: Node, *_: object) -> str:
    return f"reshape({op.operand(x)}, {op.shape()})"


@rule(OpClass.VIEW, aten.alias, aten.detach)
def _alias(op: Op, x: Node) -> str:
    return op.operand(x)


@rule(OpClass.VIEW, aten.expand)
def _expand(op: Op, x: Node, _: object, implicit: bool = False) -> str:
    return f"expand({op.operand(x)}, {op.shape()})"


@rule(OpClass.VIEW, aten.permute)
def _permute(op: Op, x: Node, dims: Sequence[int]) -> str:
    return f"permute({op.operand(x)}, {list(dims)})"


@rule(OpClass.VIEW, aten.transpose.int, aten.t)
def _transpose(op: Op, x: Node, first: int = 0, second: int = -1) -> str:
    order = list(range(op.result.ndim))
    if order:
        order[first], order[second] = order[second], order[first]
    return _permute(op, x, order)


def _from_the_front(start: Size, extent: Size) -> Size:
    """Tracing has guarded on the sign of `start`, and on whether it is clamped."""
    return start if hint(start) >= 0 else start + extent if hint(start) + hint(extent) >= 0 else 0


def _slice_from(op: Op, x: Node, axis: int, start: Size, count: Size, step: Size = 1) -> str:
    start = _from_the_front(start, value_of(x).shape[axis])
    stop = start + (count - 1) * step + 1
    stride = "" if op.extent(step) == "1" else f", {op.extent(step)}"
    return f"slice({op.operand(x)}, {axis}, {op.extent(start)}, {op.extent(stop)}{stride})"


@rule(OpClass.VIEW, aten.slice.Tensor)
def _slice(op: Op, x: Node, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> str:
    return _slice_from(op, x, dim, 0 if start is None else _size(start), op.result.shape[dim], _size(step))


@rule(OpClass.VIEW, aten.select.int)
def _select(op: Op, x: Node, dim: int, index: Any) -> str:
    return f"reshape({_slice_from(op, x, dim, _size(index), 1)}, {op.shape()})"


# Movements


@rule(OpClass.MOVEMENT, aten.flip, only_moves=True)
def _flip(op: Op, x: Node, dims: Sequence[int]) -> str:
    return functools.reduce("flip({}, {})".format, dims if op.result.ndim else [], op.operand(x))


@rule(OpClass.MOVEMENT, aten.cat.default, only_moves=True)
def _cat(op: Op, parts: Sequence[Node], dim: int = 0) -> str:
    if len(parts) > _MAX_PARTS:
        raise UnsupportedError(f"more than {_MAX_PARTS} parts")
    return f"concat([{', '.join(map(op.operand, parts))}], {dim})"


@rule(OpClass.MOVEMENT, aten.constant_pad_nd)
def _pad(op: Op, x: Node, amounts: Sequence[Any], value: Any = 0) -> str:
    text = op.operand(x)
    for back, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        if (before, after) != (0, 0):
            text = (
                f"pad({text}, {-1 - back}, {op.extent(_size(before))}, {op.extent(_size(after))}, {op.operand(value)})"
            )
    return text


@rule(OpClass.MOVEMENT, aten.embedding, only_moves=True)
def _embedding(op: Op, table: Node, index: Node, *_: object) -> str:
    return f"index_select({op.operand(table)}, 0, {op.as_is(index)})"


@rule(OpClass.MOVEMENT, aten.index_select, only_moves=True)
def _index_select(op: Op, x: Node, dim: int, index: Node) -> str:
    if op.result.ndim == 0:
        raise UnsupportedError("a lookup in a tensor without axes")
    return f"index_select({op.operand(x)}, {dim}, reshape({op.as_is(index)}, [-1]))"


@rule(OpClass.MOVEMENT, aten.gather, only_moves=True)
def _gather(op: Op, x: Node, dim: int, index: Node, sparse_grad: bool = False) -> str:
    if op.result.ndim == 0 or value_of(x).ndim == 0:
        raise UnsupportedError("a lookup in a tensor without axes")
    text = op.operand(x)
    for axis, (whole, wanted) in enumerate(zip(value_of(x).shape, op.result.shape, strict=True)):
        if axis != dim % op.result.ndim and str(whole) != str(wanted):
            text = f"slice({text}, {axis}, 0, {op.extent(wanted)})"
    return f"gather({text}, {dim}, {op.as_is(index)})"


@rule(OpClass.MOVEMENT, aten.index.Tensor, aten._unsafe_index.Tensor, only_moves=True)
def _index(op: Op, x: Node, indices: Sequence[Node | None]) -> str:
    """The indexed axes become one, in front unless they are neighbours. An index outside its own axis stays outside."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(value_of(index).dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise UnsupportedError("a mask as an index")
    shape, position, inside = value_of(x).shape, "", []
    for axis, node in given.items():
        index, extent = op.operand(node, torch.int64), op.extent(shape[axis])
        wrapped = f"where({index} < 0, {index} + {extent}, {index})"
        position = f"({position} * {extent} + {wrapped})" if position else wrapped
        inside.append(f"({index} >= -{extent}) & ({index} < {extent})")
    at = min(given) if max(given) - min(given) + 1 == len(given) else 0
    if len(given) == 1:
        return f"index_select({op.operand(x)}, {at}, {position})"
    rest = [axis for axis in range(len(shape)) if axis not in given]
    merged = [shape[axis] for axis in rest]
    merged.insert(at, math.prod(shape[axis] for axis in given))
    table = f"reshape({_permute(op, x, [*rest[:at], *given, *rest[at:]])}, {op.shape(merged)})"
    return f"index_select({table}, {at}, where({' & '.join(inside)}, {position}, -1))"


# Scatters. Those that work in place are written as an update.


def _spread(op: Op, x: Node, part: str, axis: int, start: Size, count: Size, step: Size) -> str:
    """`x`, with `part` in place of a slice. A concat would use `x` twice, which doubles with each link of a chain."""
    shape = list(op.result.shape)
    axis %= len(shape)
    extent, start = shape[axis], _from_the_front(start, shape[axis])
    mask = f"full({op.shape([count, *[1] * (len(shape) - 1 - axis)])}, true, bool)"

    def placed(text: str, outer: Sequence[Size], inner: Sequence[Size]) -> str:
        at = len(outer)
        if op.extent(step) != "1":
            apart = f"pad(unsqueeze({text}, {at + 1}), {at + 1}, 0, {op.extent(step - 1)})"
            text = f"reshape({apart}, {op.shape([*outer, count * step, *inner])})"
        return f"pad({text}, {at}, {op.extent(start)}, {op.extent(extent - start - count * step)})"

    inner = shape[axis + 1 :]
    return f"where({placed(mask, [], [1] * len(inner))}, {placed(part, shape[:axis], inner)}, {op.operand(x)})"


@rule(OpClass.MOVEMENT, aten.slice_scatter.default)
def _slice_scatter(op: Op, x: Node, part: Node, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> str:
    return _spread(op, x, op.operand(part), dim, _size(start or 0), value_of(part).shape[dim], _size(step))


@rule(OpClass.MOVEMENT, aten.select_scatter.default)
def _select_scatter(op: Op, x: Node, part: Node, dim: int, index: Any) -> str:
    return _spread(op, x, f"unsqueeze({op.operand(part)}, {dim})", dim, _size(index), 1, 1)


def _check_scatter(op: Op, dim: int, source: Node, adds: bool) -> None:
    sizes = [list(map(hint, one.shape)) for one in (op.result, value_of(source))]
    if len(sizes[0]) != len(sizes[1]) or not sizes[0] or (adds and op.result.dtype == torch.bool):
        raise UnsupportedError("a scatter without axes, or a sum of bools")
    if any(whole != part for axis, (whole, part) in enumerate(zip(*sizes, strict=True)) if axis != dim % len(sizes[0])):
        raise UnsupportedError("a scatter into a part of a tensor that is not contiguous")


def _add_scatter(name: str, *ops: object) -> None:
    @rule(OpClass.REDUCTION, *ops, only_moves=name == "scatter")
    def translate(op: Op, x: Node, dim: int, index: Node, source: Node) -> str:
        _check_scatter(op, dim, index, name == "scatter_add")
        _check_scatter(op, dim, source, False)
        return f"{name}({op.operand(x)}, {dim}, {op.as_is(index)}, {op.operand(source)})"


_add_scatter("scatter", aten.scatter.src, aten.scatter_.src)
_add_scatter("scatter_add", aten.scatter_add.default, aten.scatter_add_.default)


@rule(OpClass.REDUCTION, aten.index_copy.default, aten.index_copy_.default, only_moves=True)
def _index_copy(op: Op, x: Node, dim: int, index: Node, source: Node) -> str:
    _check_scatter(op, dim, source, False)
    shape = value_of(source).shape
    column = op.shape([shape[dim], *[1] * (len(shape) - 1 - dim % len(shape))])
    places = f"expand(reshape({op.as_is(index)}, {column}), {op.shape(shape)})"
    return f"scatter({op.operand(x)}, {dim}, {places}, {op.operand(source)})"


@rule(OpClass.REDUCTION, aten.index_add.default, aten.index_add_.default)
def _index_add(op: Op, x: Node, dim: int, index: Node, source: Node, alpha: Any = 1) -> str:
    _check_scatter(op, dim, source, True)
    scaled = op.operand(source) if alpha == 1 else f"{op.operand(source)} * {op.operand(alpha)}"
    return f"index_add({op.operand(x)}, {dim}, reshape({op.as_is(index)}, [-1]), {scaled})"
