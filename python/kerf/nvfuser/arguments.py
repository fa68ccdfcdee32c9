"""Checks a call's arguments against the annotations of the function that translates it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from .errors import UnreadableError
from .fusion import Fusion
from .samples import Sample
from .values import Number, Value, as_extent, constant

# Other periods' spellings of a keyword, and keywords that change no value.
_SYNONYMS = {
    **dict.fromkeys(("axes", "axis", "dim"), "dims"),
    **dict.fromkeys(("symbolic_sizes", "output_shape"), "shape"),
    "contiguous": "contiguity",
    "keep_dim": "keepdim",
    "arg": "fill_value",
    "arg1": "arg",
    "log_sumexp": "logsumexp",
    "mean": "minval",
    "std": "maxval",
}
_IGNORED = ("original_shape", "manual_normalization", "norm_type", "scale_grad_by_freq", "sparse")


@dataclass(frozen=True)
class TypeName:
    dtype: str


def checked(kind: str, given: object) -> object:
    """The argument as the type whose annotation reads `kind`."""
    if given is None and kind.endswith(" | None"):
        return None
    match kind.removesuffix(" | None"), given:
        case ("object", _) | ("Number", int() | float()) | ("Sample", Sample()) | ("Value", Value()):
            return given
        case "Tensor", Value(is_scalar=False):
            return given
        case "DType", TypeName(dtype):
            return dtype
        case "Value", int() | float() as number:
            return constant(number)
        case "Extent", int() | Value():
            return as_extent(operand(given))
        case "int" | "bool", int() as number:
            return bool(number) if kind == "bool" else int(number)
        case "int" | "bool", Value() as value if isinstance(value.fixed(), int):
            return checked(kind, value.fixed())
        case listing, list() | int() if listing.startswith("list[") and (
            kind != "list[Extent]" or isinstance(given, list)
        ):
            return [checked(listing[5:-1], item) for item in (given if isinstance(given, list) else [given])]
    wanted = {"Value": "a tensor or a scalar", "Tensor": "a tensor", "DType": "a DataType", "Sample": "a torch tensor"}
    other = "a list" if kind.startswith("list") else "a number" if kind.startswith("Number") else "an integer"
    raise UnreadableError(f"expected {wanted.get(kind.removesuffix(' | None'), other)}")


def operand(given: object) -> Value:
    if isinstance(given, Number):
        return constant(given)
    if isinstance(given, Value):
        return given
    raise UnreadableError("expected a tensor or a scalar")


def _modernized(name: str, positional: list[object], keywords: dict[str, object]) -> None:
    """Rewrites the overloads, and the orders of arguments that nvFuser has dropped."""
    if "ndims" in keywords:
        positional.insert(0, keywords.pop("ndims"))
    match name, positional:
        case "reshape" | "view" | "squeeze", [_, list(), list()]:
            del positional[1]
        case "reshape" | "view" | "squeeze", [_, list()] if {"new_shape", "dims"} & keywords.keys():
            del positional[1]
        case "slice" | "embedding_fwd", _:
            del positional[4:]
        case "sum" | "prod" | "max" | "min" | "define_tensor", [_, TypeName()]:
            keywords["dtype"] = positional.pop()
        case "define_scalar", [TypeName()]:
            keywords["dtype"] = positional.pop()
        case "add_output", [_, list()]:
            keywords["stride_order"] = positional.pop()
    match name, positional:
        case "define_tensor", [int(rank), *_] if 0 <= rank <= 64:
            positional[0] = [-1] * rank
        case "define_tensor", [list(), list(strides), *_] if strides and all(type(each) is int for each in strides):
            keywords.update(zip(("sizes", "strides", "dtype", "static_sizes", "is_cpu"), positional, strict=False))
            positional.clear()
        case "define_vector", [list(), *_]:
            keywords.pop("dtype", None)
            del positional[1:]


def apply(
    name: str, function: Callable[..., object], positional: list[object], keywords: dict[str, object], fusion: Fusion
) -> object:
    _modernized(name, positional, keywords)
    signature = inspect.signature(function)
    keywords = {
        key if key in signature.parameters else _SYNONYMS.get(key, key): value
        for key, value in keywords.items()
        if key not in _IGNORED
    }
    try:
        bound = signature.bind(*[fusion] * ("fusion" in signature.parameters), *positional, **keywords)
    except TypeError as error:
        raise UnreadableError(f"in this call of '{name}': {error}") from None
    arguments: dict[str, object] = {}
    for key, given in bound.arguments.items():
        try:
            if given is fusion:
                arguments[key] = fusion
            elif given != TypeName(""):  # DataType.Null
                arguments[key] = checked(signature.parameters[key].annotation, given)
            elif signature.parameters[key].default is inspect.Parameter.empty:
                raise UnreadableError("expected a DataType other than Null")
        except UnreadableError as error:
            raise UnreadableError(f"'{key}' of '{name}': {error}") from None
    return function(**arguments)
