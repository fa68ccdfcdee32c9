"""nvFuser's pointwise ops and its type promotion."""

import contextlib
import functools
import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from .errors import UnreadableError
from .values import (
    BYTE_FLOATS,
    HALVES,
    KINDS,
    NARROW_FLOATS,
    Form,
    Number,
    Value,
    bracketed,
    broadcast_extent,
    constant,
)


def _namesakes(names: str) -> dict[str, str]:
    return {name: name + "({0})" for name in names.split()}


def _operators(**symbols: str) -> dict[str, str]:
    return {name: "{0} " + symbol + " {1}" for name, symbol in symbols.items()}


# The ops as Kerf's text, by the type that they are computed in.
_FIRST = _namesakes("abs ceil floor relu round sign silu trunc") | {
    "bitwise_not": "~{0}",
    "frac": "{0} - trunc({0})",
    "clamp": "clamp({0}, {1}, {2})",
    "threshold": "where({0} <= {1}, {2}, {0})",
}
_PROMOTED = _operators(add="+", sub="-", mul="*", div="/", pow="**", remainder="%") | {
    **_operators(bitwise_and="&", bitwise_or="|", bitwise_xor="^", bitwise_left_shift="<<", bitwise_right_shift=">>"),
    "neg": "-{0}",
    "logical_right_shift": "{0} >> {1} & ~(-1 << BITS - {1})",
    "mod": "fmod({0}, {1})",
    "fmod": "fmod({0}, {1})",
    "ceilDiv": "ceil({0} / {1})",
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "where": "where({0}, {1}, {2})",
    "lerp": "{0} + {2} * ({1} - {0})",
    "add_alpha": "{0} + {1} * {2}",
    "sub_alpha": "{0} - {1} * {2}",
    "addcmul": "{0} + {1} * ({2} * {3})",
}
_FLOAT = _namesakes("cos erf erfc exp exp2 expm1 gelu log log1p log2 reciprocal rsqrt sigmoid sin sqrt tan tanh") | {
    "truediv": "{0} / {1}",
    "atan2": "atan2({0}, {1})",
    "acos": "atan2(sqrt((1 - {0}) * (1 + {0})), {0})",
    "asin": "atan2({0}, sqrt((1 - {0}) * (1 + {0})))",
    "atan": "atan2({0}, 1)",
    "acosh": "log1p({0} - 1 + sqrt({0} - 1) * sqrt({0} + 1))",
    "asinh": "sign({0}) * where(abs({0}) > 1e9, log(abs({0})) + 0.6931471805599453, "
    "log1p(abs({0}) + {0} * {0} / (1 + sqrt(1 + {0} * {0}))))",
    "atanh": "0.5 * (log1p({0}) - log1p(-{0}))",
    "cosh": "0.5 * (exp({0}) + exp(-{0}))",
    "sinh": "0.5 * (expm1({0}) - expm1(-{0}))",
    "log10": "log2({0}) * 0.3010299956639812",
    "tanh_gelu": "gelu({0}, approximate=true)",
}
_COMPARING = _operators(eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=") | {
    **_namesakes("isfinite isinf isnan"),
    "isneginf": "isinf({0}) & ({0} < 0)",
    "isposinf": "isinf({0}) & ({0} > 0)",
    "isreal": "isnan({0}) | true",
    "signbit": "({0} < 0) | (1 / {0} < 0)",
}
_LOGICAL = _operators(logical_and="&", logical_or="|") | {"logical_not": "~{0}"}
TEMPLATES = _FIRST | _PROMOTED | _FLOAT | _COMPARING | _LOGICAL

_ON_INTEGERS = {"div": "div_trunc({0}, {1})", "ceilDiv": "div_trunc({0} + {1} - 1, {1})"}
# A function makes a tensor of numbers, and no extent can be made of that.
_ON_NUMBERS = {"reciprocal": "1 / {0}", "sqrt": "{0} ** 0.5", "rsqrt": "{0} ** -0.5"}
_ON_SIZES = _operators(add="+", mul="*", div="//", mod="%") | {"ceilDiv": "({0} + {1} - 1) // {1}"}
_ON_EXTENTS = _operators(add="+", sub="-", mul="*") | {"neg": "-{0}"}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}


def _divide(a: Number, b: Number) -> Number:
    if isinstance(a, float):
        return a / b
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


# What scalars need to be computed here: the normalisation of a slice, and the usual factors.
_FOLDS: dict[str, Callable[..., Number]] = {
    **{
        name: getattr(operator, name)
        for name in ["abs", "add", "eq", "ge", "gt", "le", "lt", "mul", "ne", "neg", "sub", "truediv"]
    },
    "div": _divide,
    "mod": lambda a, b: math.fmod(a, b) if isinstance(a, float) else a - b * _divide(a, b),
    "ceilDiv": lambda a, b: math.ceil(a / b) if isinstance(a, float) else _divide(a + b - 1, b),
    "maximum": lambda a, b: a if a != a or a > b else b,
    "minimum": lambda a, b: a if a != a or a < b else b,
    "where": lambda condition, a, b: a if condition else b,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "reciprocal": lambda a: 1 / a,
    "sqrt": math.sqrt,
}


def _wider(a: str, b: str) -> str:
    both = {frozenset(HALVES): "f32", frozenset(BYTE_FLOATS): "f32", frozenset(("u8", "i8")): "i16"}
    return both.get(frozenset((a, b))) or max(a, b, key=list(KINDS).index)


def promoted(operands: Sequence[Value]) -> str:
    """As in PyTorch, tensors without axes, and then scalars, count only if they are of a higher kind."""
    groups: list[list[str]] = [[], [], []]
    for operand in operands:
        groups[2 if operand.is_scalar else 0 if operand.shape else 1].append(operand.dtype)
    return max((functools.reduce(_wider, group) for group in groups if group), key=KINDS.__getitem__)


def cast(arg: Value, dtype: str) -> Value:
    if arg.dtype == dtype:
        return arg
    sample, is_exact = None, dtype not in (*NARROW_FLOATS, "u8", "i8", "i16")
    if (known := arg.known()) is not None and is_exact:
        sample = constant(known, dtype).sample
        if not arg.variables:
            return constant(known, dtype)
    if arg.form < Form.TENSOR and is_exact and KINDS[dtype] >= KINDS[arg.dtype]:
        if KINDS[dtype] == KINDS[arg.dtype]:
            return replace(arg, dtype=dtype)
        text = f"{bracketed(arg.text)} * {constant(1, dtype).text}"
        return replace(arg, text=text, dtype=dtype, form=Form.NUMBER, sample=sample)
    return replace(
        arg,
        text=f"cast({arg.text}, {dtype})",
        dtype=dtype,
        form=Form.TENSOR,
        sample=sample,
        unpadded=None,
        memory_order=(),
    )


def rounded(value: Value) -> Value:
    """nvFuser rounds each result of a half type, and Kerf only those of a cast."""
    return replace(value, text=f"cast({value.text}, {value.dtype})") if value.dtype in HALVES else value


def widened(dtype: str) -> str:
    return "f32" if dtype in NARROW_FLOATS else dtype


def _computed_type(op: str, operands: Sequence[Value]) -> str:
    if op in _LOGICAL:
        return "bool"
    if op in _FIRST or op == "where":
        dtype = operands[0].dtype if op in _FIRST else promoted(operands[1:])
        return "f32" if dtype in BYTE_FLOATS else dtype
    dtype = widened(promoted(operands[:-1] if op in ("add_alpha", "sub_alpha", "addcmul") else operands))
    return "f32" if op in _FLOAT and KINDS[dtype] < 2 else dtype


def _template(op: str, dtype: str, form: Form) -> tuple[str, Form]:
    if KINDS[dtype] == 1:
        for forms, widest in ((_ON_SIZES, Form.SIZE), (_ON_EXTENTS, Form.EXTENT)):
            if op in forms and form <= widest:
                return forms[op], widest
    text = (_ON_INTEGERS if KINDS[dtype] < 2 else _ON_NUMBERS if form < Form.TENSOR else {}).get(op, TEMPLATES[op])
    return text.replace("BITS", dtype[1:]), Form.TENSOR if re.search(r"\w\(", text) else max(form, Form.NUMBER)


def _filled(template: str, operands: Sequence[Value]) -> str:
    def operand(match: re.Match[str]) -> str:
        text = operands[int(match[1])].text
        is_argument = re.search(r"(\(|, )$", template[: match.start()]) and template[match.end()] in ",)"
        return text if is_argument else bracketed(text)

    return re.sub(r"\{(\d)\}", operand, template)


def pointwise(op: str, *given: Value) -> Value:
    arity = len(set(re.findall(r"\{\d\}", TEMPLATES[op])))
    if len(given) != arity:
        raise UnreadableError(f"'{op}' takes {arity} operands, not {len(given)}")
    dtype = _computed_type(op, given)
    if re.search("bitwise|shift", op) and KINDS[dtype] == 2:
        raise UnreadableError(f"'{op}' takes integers, not {dtype}")
    if dtype == "bool" and op not in _COMPARING and not re.match("logical_[aon]|bitwise_[aonx]|where", op):
        return cast(pointwise(op, *(cast(operand, "i32") for operand in given)), "bool")
    first = int(op == "where")
    operands = [cast(operand, "bool" if at < first else dtype) for at, operand in enumerate(given)]
    result_type = "bool" if op in _COMPARING else dtype

    is_scalar = all(operand.is_scalar for operand in operands)
    variables = frozenset().union(*(operand.variables for operand in operands)) if is_scalar else frozenset()
    sample = None
    if op in _FOLDS and all(operand.known() is not None for operand in operands):
        with contextlib.suppress(ArithmeticError, ValueError, UnreadableError):
            folded = constant(_FOLDS[op](*(operand.known() for operand in operands)), result_type)
            if not variables:
                return folded
            sample = folded.sample
    if is_scalar and op in _NEUTRAL and KINDS[dtype] == 1:
        for at in (1, 0) if op in ("add", "mul") else (1,):
            if operands[at].fixed() == _NEUTRAL[op]:
                return operands[1 - at]

    template, form = _template(op, dtype, max(operand.form for operand in operands))
    if form == Form.TENSOR and all(operand.form < Form.TENSOR for operand in operands[first:]):
        # Left to itself, Kerf would make f32 or i64 of these numbers.
        operands[first] = replace(operands[first], text=f"cast({operands[first].text}, {dtype})")
    rank = max(len(operand.shape) for operand in operands)
    shape = tuple(
        functools.reduce(broadcast_extent, (each.shape[axis] for each in operands if -axis <= len(each.shape)))
        for axis in range(-rank, 0)
    )
    text = _filled(template, operands)
    if len(text) > 10_000:
        raise UnreadableError("the formula of an extent has grown too long")
    return rounded(Value(text, result_type, shape, form, is_scalar, variables, sample))
