"""The methods of a FusionDefinition itself. Their parameters are annotated as those of ops.py are."""

from __future__ import annotations

from collections.abc import Callable

from .errors import UnreadableError
from .fusion import Fusion
from .ops import DType, Extent, Tensor, stride_order_
from .samples import Sample
from .values import Number, Value, constant, unify


def define_tensor(
    fusion: Fusion,
    shape: list[int] | None = None,
    contiguity: list[object] | None = None,
    dtype: DType = "f32",
    is_cpu: bool = False,
    stride_order: list[int] | None = None,
    *,
    sizes: list[int] | None = None,
    strides: list[int] | None = None,
    static_sizes: bool = False,
) -> Value:
    if sizes is not None and strides is not None:
        return from_pytorch(fusion, Sample(sizes, strides, dtype), static_sizes)
    if shape is None or min(shape, default=0) < -1:
        raise UnreadableError("a tensor needs a shape of sizes and -1")
    if stride_order and sorted(stride_order) != list(range(len(shape))):
        raise UnreadableError(f"stride_order must rank each of the {len(shape)} axes once")
    # For a while, contiguity left out the broadcast axes.
    flags = contiguity if contiguity and len(contiguity) == len(shape) else []
    return fusion.add_tensor(shape, dtype, stride_order or [], flags)


def from_pytorch(fusion: Fusion, tensor: Sample, static_sizes: bool = False) -> Value:
    if len(tensor.sizes) != len(tensor.strides) or min(tensor.sizes, default=0) < 0:
        raise UnreadableError("a tensor needs a size and a stride for each axis")
    shape = [size if static_sizes or size == 1 else -1 for size in tensor.sizes]
    return fusion.add_tensor(shape, tensor.dtype, [], [], tensor)


def define_scalar(fusion: Fusion, value: Number | None = None, dtype: DType | None = None) -> Value:
    return fusion.add_scalar(dtype or "f64") if value is None else constant(value, dtype or "")


def define_vector(values: list[Extent]) -> list[Value]:
    return values


def add_output(
    fusion: Fusion, output: Tensor, alias_input: Tensor | None = None, stride_order: list[int] | None = None
) -> Value:
    if alias_input is None:
        fusion.add_output(stride_order_(output, stride_order) if stride_order else output)
        return output
    if len(output.shape) != len(alias_input.shape):
        raise UnreadableError("an input is overwritten by a value of another rank")
    for old, new in zip(alias_input.shape, output.shape, strict=True):
        unify(old, new)
    fusion.add_update(alias_input, output)
    return output


def add_input(value: Value) -> Value:
    return value


METHODS: dict[str, Callable[..., object]] = {
    "define_constant": define_scalar,
    **{
        each.__name__: each
        for each in (define_tensor, from_pytorch, define_scalar, define_vector, add_output, add_input)
    },
}
