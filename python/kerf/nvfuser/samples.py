"""The tensors of a script's list of inputs, of which only the sizes, strides and type can be known."""

from collections.abc import Sequence
from dataclasses import dataclass

from .errors import UnreadableError

FACTORIES = ("randn", "rand", "ones", "zeros", "empty", "make_tensor", "randint", "full", "arange", "tensor")


@dataclass(frozen=True)
class Sample:
    sizes: list[int]
    strides: list[int]
    dtype: str

    def fits(self, shape: list[int]) -> bool:
        return len(shape) == len(self.sizes) and all(a in (-1, b) for a, b in zip(shape, self.sizes, strict=True))


def dense_strides(sizes: list[int], order: Sequence[int] = (), contiguity: Sequence[object] = ()) -> list[int]:
    """`order` ranks each axis by its stride. `contiguity` is in memory order, with None for an expanded axis."""
    strides, step = [0] * len(sizes), 1
    for rank in range(len(sizes)):
        axis = order.index(rank) if order else len(sizes) - 1 - rank
        if not contiguity or contiguity[-1 - rank] is not None:
            strides[axis], step = step, step * sizes[axis]
    return strides


def _counts(given: Sequence[object]) -> list[int]:
    """Of `f(2, 3)` or of `f((2, 3))`."""
    items = given[0] if len(given) == 1 and isinstance(given[0], list) else given
    counts = [item for item in items if type(item) is int and item >= 0]
    if len(counts) != len(items):
        raise UnreadableError("sizes and strides must be whole numbers")
    return counts


def made_by(factory: str, arguments: list[object], dtype: str | None) -> Sample:
    if factory == "tensor":
        sizes, level = [], arguments[:1]
        while level and isinstance(inner := level[0], list):
            sizes.append(len(level := inner))
        is_integer = all(isinstance(item, int) for item in level)
    elif factory == "arange" and len(arguments) > 1:
        raise UnreadableError("'arange' is read only with one argument")
    else:
        sizes = _counts({"randint": arguments[-1:], "full": arguments[:1]}.get(factory, arguments))
        is_integer = factory in ("randint", "arange") or (factory == "full" and int in map(type, arguments[1:]))
    return Sample(sizes, dense_strides(sizes), dtype or ("i64" if is_integer else "f32"))


def after_method(sample: Sample, method: str, arguments: list[object]) -> object:
    if method in ("cuda", "requires_grad_"):
        return sample
    if method in ("size", "stride") and not arguments:
        return sample.sizes if method == "size" else sample.strides
    if method == "expand" and len(sizes := _counts(arguments)) == len(sample.sizes):
        steps = zip(sizes, sample.sizes, sample.strides, strict=True)
        return Sample(sizes, [stride if new == old else 0 for new, old, stride in steps], sample.dtype)
    if method == "as_strided" and len(arguments) >= 2:
        sizes, strides = _counts(arguments[:1]), _counts(arguments[1:2])
        if len(sizes) == len(strides):
            return Sample(sizes, strides, sample.dtype)
    raise UnreadableError(f"cannot follow this call of '{method}' on a tensor")
