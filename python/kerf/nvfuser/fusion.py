"""The fusion file being written: its names, inputs, outputs and `# call:` line."""

import itertools
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .errors import UnreadableError
from .samples import Sample, dense_strides
from .values import KINDS, Form, Number, Value, Variable, bracketed, constant, listed, of_variable

_RESERVED = {*KINDS, "true", "false", "inf", "nan", "ALL", "input", "scalar", "output", "update"}


class Fusion:
    def __init__(self, samples: Sequence[object] | None) -> None:
        self.samples = None if samples is None else list(samples)
        self.wish = ""  # the script's name for what is being defined
        self._names = set(_RESERVED)
        self._inputs: list[Value] = []
        self._variables: list[Variable] = []
        self._strides: dict[str, list[int]] = {}
        self._orders: dict[str, tuple[list[int], list[object]]] = {}
        self._lines: list[tuple[str, str]] = []
        self._outputs: list[Value] = []
        self._updates: dict[str, Value] = {}
        self._seeds: list[Value] = []
        self._declared: Value | None = None

    def _claim(self, wish: str) -> str:
        base = re.sub(r"\W", "_", wish, flags=re.ASCII) or f"t{len(self._names)}"
        names = itertools.chain([base], (f"{base}_{count}" for count in itertools.count(2)))
        self._names.add(name := next(name for name in names if name not in self._names))
        return name

    def _variable(self, sample: Number | None, dtype: str, form: Form, scalar_name: str = "") -> Value:
        self._variables.append(Variable(sample, scalar_name))
        return of_variable(self._variables[-1], dtype, form)

    def _next_sample(self) -> object:
        if self.samples == []:
            raise UnreadableError("the script's list of inputs ends before this input")
        return self.samples.pop(0) if self.samples else None

    def add_tensor(
        self, shape: list[int], dtype: str, order: list[int], contiguity: list[object], like: Sample | None = None
    ) -> Value:
        sample = self._next_sample() or like
        if sample is not None and not (isinstance(sample, Sample) and sample.fits(shape)):
            given = f"the shape {sample.sizes}" if isinstance(sample, Sample) else "a number"
            raise UnreadableError(f"this input has the shape {shape}, but the script's inputs give it {given}")
        extents = tuple(
            constant(extent)
            if extent >= 0
            else self._variable(sample.sizes[axis] if sample else None, "i64", Form.SIZE)
            for axis, extent in enumerate(shape)
        )
        self._inputs.append(tensor := Value(self._claim(self.wish), dtype, extents))
        self._orders[tensor.text], self._declared = (order, contiguity), tensor
        if sample:
            self._strides[tensor.text] = sample.strides
        return tensor

    def add_scalar(self, dtype: str) -> Value:
        sample = self._next_sample()
        if not isinstance(sample, Number | None):
            raise UnreadableError("this input is a scalar, but the script's inputs give it no number")
        number = None if sample is None else constant(sample, dtype).sample
        form = Form.EXTENT if KINDS[dtype] == 1 else Form.NUMBER
        self._inputs.append(self._variable(number, dtype, form, self._claim(self.wish)))
        return self._inputs[-1]

    def new_seed(self) -> Value:
        self._seeds.append(self._variable(len(self._seeds) + 1, "i64", Form.NUMBER, self._claim("seed")))
        return self._seeds[-1]

    def named(self, value: Value, wish: str) -> Value:
        """Gives a value a line of its own, unless it is a constant, an input, or has a name and is to get no other."""
        is_constant = value.form < Form.TENSOR and not value.variables and value.sample is not None
        if is_constant or value.variable() or value is self._declared or (not wish and value.text.isidentifier()):
            self._declared = None
            return value
        self._lines.append((name := self._claim(wish), value.text))
        return replace(value, text=name)

    def add_output(self, value: Value) -> None:
        self._outputs.append(value)

    def add_update(self, target: Value, value: Value) -> None:
        if target not in self._inputs or target.text in self._updates:
            raise UnreadableError("only an input can be written in place, and only once")
        self._updates[target.text] = value

    def _symbols(self) -> Iterator[str]:
        rounds = itertools.chain([""], map(str, itertools.count(2)))
        names = (letter + suffix for suffix in rounds for letter in string.ascii_uppercase)
        return (name for name in names if name not in self._names)

    def _spellings(self) -> dict[str, str]:
        """What each placeholder has turned out to be."""
        symbols, of_root = self._symbols(), {}
        for variable in self._variables:
            root = variable.root()
            # Kerf takes extents only from the shapes of inputs.
            root.is_fixed |= variable.is_extent and bool(root.scalar_name)
            if root.is_fixed and root.sample is None:
                raise UnreadableError(f"the scalar '{root.scalar_name}' is a size, so the script's inputs must give it")
        for variable in self._variables:
            if (root := variable.root()) not in of_root:
                number = root.sample if root.is_fixed else None
                of_root[root] = (
                    (root.scalar_name or next(symbols)) if number is None else bracketed(constant(number).text)
                )
        return {variable.placeholder: of_root[variable.root()] for variable in self._variables}

    def _layout(self, tensor: Value) -> list[str]:
        sizes = [int(extent.known() or 0) for extent in tensor.shape]
        strides = self._strides.get(tensor.text) or dense_strides(sizes, *self._orders[tensor.text])
        differs = any(size != 1 and a != b for size, a, b in zip(sizes, strides, dense_strides(sizes), strict=True))
        return [f"{tensor.text}.strides={','.join(map(str, strides))}"] if differs and all(sizes) else []

    def _call_line(self, spellings: dict[str, str]) -> str:
        free = [variable for variable in self._variables if variable.root() is variable and not variable.is_fixed]
        if unknown := [spellings[each.placeholder] for each in free if each.sample is None and not each.scalar_name]:
            return f"# The script gives no sizes that can be read; run it with --size {'=...,'.join(unknown)}=..."
        words = [
            f"{spellings[each.placeholder]}={str(each.sample).lower()}" for each in free if each.sample is not None
        ]
        return " ".join(["# call:", *words, *(word for x in self._inputs if x.shape for word in self._layout(x))])

    def _declaration(self, value: Value, spellings: dict[str, str]) -> str:
        if not value.is_scalar:
            return f"input {value.text}: {value.dtype}{listed(value.shape)}"
        (variable,) = value.variables
        if spellings[value.text] == variable.scalar_name:
            return f"scalar {variable.scalar_name}: {value.dtype}"
        return f"# The script's scalar input {variable.scalar_name} is {value.text} here, since it gives a size."

    def _results(self) -> list[str]:
        """nvFuser returns a value as often as it is added, and an updated input as it is afterwards."""
        names: list[str] = []
        for value in self._outputs:
            order = list(value.memory_order)
            if value.text in self._updates:
                value = self.named(self._updates[value.text], f"{value.text}_new")
            wish = f"{value.text}_out"
            if order:
                # Kerf's outputs are row-major, so this one has nvFuser's bytes.
                value = replace(value, text=f"permute({value.text}, {order})  # in its stride_order")
            needs_name = value.text in names or value in self._inputs or not value.text.isidentifier()
            names.append(self.named(value, wish).text if needs_name else value.text)
        updates = [f"update {name} = {value.text}" for name, value in self._updates.items()]
        return updates + [f"output {', '.join(names)}"] * bool(names)

    def text(self) -> str:
        if self.samples:
            raise UnreadableError(f"the script's list of inputs has {len(self.samples)} more than the fusion takes")
        if not (statements := self._results()):
            raise UnreadableError("the fusion has no output; is the script cut short?")
        used, body = set(re.findall(r"\w+", " ".join(statements))), []
        for name, expression in reversed(self._lines):
            if name in used:
                used.update(re.findall(r"\w+", expression))
                body.append(f"{name} = {expression}")
        spellings = self._spellings()
        declarations = [self._declaration(value, spellings) for value in self._inputs + self._seeds]
        lines = [self._call_line(spellings), *declarations, *reversed(body), *statements, ""]
        return re.sub(r"@\d+", lambda match: spellings[match[0]], "\n".join(lines))
