"""A value of the fusion as Kerf's text, and what is known of the extents that it depends on."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from .errors import UnreadableError

Number = bool | int | float
BYTE_FLOATS, HALVES = ("f8e4m3", "f8e5m2"), ("f16", "bf16")
# They are computed in f32.
NARROW_FLOATS = BYTE_FLOATS + HALVES
# In order of promotion.
KINDS = (
    {"bool": 0} | dict.fromkeys(("u8", "i8", "i16", "i32", "i64"), 1) | dict.fromkeys((*NARROW_FLOATS, "f32", "f64"), 2)
)
_serials = itertools.count()


class Form(IntEnum):
    """Where Kerf takes a value. Each form may stand in for the later ones."""

    SIZE = 0  # an extent that is never negative
    EXTENT = 1
    NUMBER = 2
    TENSOR = 3


@dataclass(eq=False)
class Variable:
    """A dynamic extent or a scalar input. Later ops may fix it or join it to another, so text holds a placeholder."""

    sample: Number | None  # its value in the script's inputs
    scalar_name: str = ""
    is_fixed: bool = False
    is_extent: bool = False
    joined_to: "Variable | None" = None
    placeholder: str = field(default_factory=lambda: f"@{next(_serials)}")

    def root(self) -> "Variable":
        root = self
        while root.joined_to:
            root = root.joined_to
        return root


@dataclass(frozen=True, eq=False)
class Value:
    text: str
    dtype: str
    shape: tuple["Value", ...] = ()
    form: Form = Form.TENSOR
    is_scalar: bool = False  # to nvFuser; Kerf holds some scalars as tensors without axes
    variables: frozenset[Variable] = frozenset()
    sample: Number | None = None
    unpadded: "Value | None" = None
    # If it is the state of attention's random numbers, the number that it holds.
    seed: "Value | None" = None
    # The axes from the outermost in memory to the innermost, if the script asks for that of an output.
    memory_order: tuple[int, ...] = ()

    def variable(self) -> Variable | None:
        """The variable that this value is, if it is nothing more."""
        return next((variable.root() for variable in self.variables if variable.placeholder == self.text), None)

    def known(self) -> Number | None:
        """The value with the script's inputs."""
        variable = self.variable()
        return variable.sample if variable else self.sample

    def fixed(self) -> Number | None:
        """The value, if every call has the same."""
        return self.known() if all(variable.root().is_fixed for variable in self.variables) else None


def constant(number: Number, dtype: str = "") -> Value:
    dtype = dtype or {bool: "bool", int: "i64", float: "f64"}[type(number)]
    if (KINDS[dtype] == 1 or isinstance(number, int)) and not -(2**63) <= number < 2**63:
        raise UnreadableError("the number is no 64-bit integer")
    number = (bool, int, float)[KINDS[dtype]](number)
    form = Form.NUMBER if KINDS[dtype] != 1 else Form.SIZE if number >= 0 else Form.EXTENT
    text = f"{number + 1} - 1" if KINDS[dtype] == 1 and number == -(2**63) else str(number).lower()
    return Value(text, dtype, form=form, is_scalar=True, sample=number)


def of_variable(variable: Variable, dtype: str, form: Form) -> Value:
    return Value(variable.placeholder, dtype, form=form, is_scalar=True, variables=frozenset([variable]))


def listed(values: Iterable[Value]) -> str:
    return f"[{', '.join(value.text for value in values)}]"


def bracketed(text: str) -> str:
    """The text as an operand of any operator."""
    depths = itertools.accumulate((letter in "([") - (letter in ")]") for letter in text)
    is_split = any(letter == " " and depth == 0 for letter, depth in zip(text, depths, strict=True))
    return f"({text})" if is_split or re.match("[-~]", text) else text


def fix(value: Value) -> Value:
    """Narrows the fusion to the calls in which a scalar has the value that the script's inputs give it."""
    number = value.known()
    if number is None:
        raise UnreadableError("Kerf needs a constant here, and the script's inputs do not give this value")
    for variable in value.variables:
        variable.root().is_fixed = True
    return constant(number, value.dtype)


def as_extent(value: Value) -> Value:
    if not value.is_scalar or KINDS[value.dtype] != 1:
        raise UnreadableError("a size must be an integer")
    if value.form > Form.EXTENT or value.fixed() is not None:
        return fix(value)
    for variable in value.variables:
        variable.is_extent = True
    return value


def unify(a: Value, b: Value) -> Value:
    """Records that two extents are equal. What no symbol can express is left to Kerf's check at each call."""
    if None not in (a.known(), b.known()) and a.known() != b.known():
        raise UnreadableError(f"the extents {a.known()} and {b.known()} must be equal")
    a, b = (b, a) if b.fixed() is not None else (a, b)
    first, second = a.variable(), b.variable()
    if a.fixed() is not None and (second or b.known() is not None):
        if second:
            second.sample = a.fixed()
        return fix(b)
    if first and second and first is not second:
        # Only an input's extent can declare a symbol, so it has to outlive a scalar.
        first, second = (second, first) if first.scalar_name else (first, second)
        first.sample = second.sample if first.sample is None else first.sample
        second.joined_to = first
    return a


def broadcast_extent(a: Value, b: Value) -> Value:
    for one, other in ((a, b), (b, a)):
        # Kerf broadcasts only a constant 1, so a dynamic extent that the inputs broadcast becomes one.
        if one.fixed() == 1 or (one.known() == 1 and other.known() not in (None, 1)):
            fix(one)
            return other
    return unify(a, b)
