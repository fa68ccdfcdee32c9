"""Writes a region as a fusion. Names follow from local order, so that the layers of a model share one text."""

import string
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._sympy.functions import FloorDiv

from ._regions import Placement
from ._support import is_write, translate
from ._values import NUMBER_TYPES, TYPE_NAMES, Size, expression_of, is_tensor, memory_order, value_of


@dataclass(frozen=True)
class Region:
    text: str
    # What it does, in the words of the user's ops.
    title: str
    tensors: list[Node]
    # Sizes that no tensor has, in PyTorch's symbols. Each comes in as the extent of an input that is never read.
    sizes: list[sympy.Expr]
    scalars: list[Node]
    results: list[Node]
    # The results that go into one of the tensors instead of a new one.
    updates: dict[Node, Node]
    # Each node that the text holds.
    nodes: list[Node]
    # Then a last output says whether an integer is divided by zero.
    checks_divisors: bool

    @property
    def device(self) -> torch.device:
        return torch.device(value_of(self.nodes[0]).device)


def _has_plain_extents(tensor: torch.Tensor) -> bool:
    return all(expression_of(size).is_Atom for size in tensor.shape)


def _op_name(op: object) -> str:
    return str(getattr(op, "overloadpacket", op)).rpartition(".")[2].strip("_").removeprefix("native_")


class Writer:
    def __init__(self, members: list[Node], placement: Placement) -> None:
        self._members, self._placement = dict.fromkeys(members), placement
        self._names: dict[Node, str] = {}
        self._symbols: dict[sympy.Expr, str] = {}
        self._tensors: list[Node] = []
        self._sizes: list[sympy.Expr] = []
        self._scalars: list[Node] = []
        self._body: list[Node] = []
        self._declarations: list[str] = []
        self._divisors: dict[str, None] = {}

    def write(self, overwrites: Callable[[list[Node]], dict[Node, Node]]) -> Region:
        """`overwrites` tells from the region's inputs which member may replace which tensor."""
        for node in self._members:
            self._visit(node)
        updates = {node: node.all_input_nodes[0] for node in self._members if is_write(node)} | overwrites(
            self._tensors
        )
        for tensor in updates.values():
            self._visit(tensor)
        lines = [f"{self._names[node]} = {translate(node, self)}" for node in self._body]
        lines += [f"update {self._names[tensor]} = {self._names[node]}" for node, tensor in updates.items()]
        results = [
            node
            for node in self._members
            if node not in updates and any(one not in self._members for one in self._placement.readers(node))
        ]
        for position, node in enumerate(results):
            order = memory_order(value_of(node))
            laid_out = self._names[node] if order == sorted(order) else f"permute({self._names[node]}, {order})"
            lines.append(f"y{position} = {laid_out}")
        outputs = [f"y{position}" for position in range(len(results))]
        if self._divisors:
            lines.append("divides_by_zero = " + " | ".join(f"any({divisor} == 0)" for divisor in self._divisors))
            outputs.append("divides_by_zero")
        if outputs:
            lines.append("output " + ", ".join(outputs))
        text = "".join(line + "\n" for line in self._declarations + lines)
        return Region(
            text,
            self._title(),
            self._tensors,
            self._sizes,
            self._scalars,
            results,
            updates,
            self._body,
            bool(self._divisors),
        )

    def name(self, node: Node) -> str:
        if node not in self._names:
            self._names[node] = f"s{len(self._scalars)}"
            self._scalars.append(node)
            self._declarations.append(f"scalar {self._names[node]}: {NUMBER_TYPES[type(value_of(node))]}")
        return self._names[node]

    def extent(self, size: Size) -> str:
        expression = expression_of(size)
        if text := self._spelt(expression):
            return text
        if statically_known_true(size >= 0):
            return self._carried(expression)
        return f"({self._carried(sympy.Max(expression, 0))} - {self._carried(sympy.Max(-expression, 0))})"

    def refuse_zero(self, divisor: str) -> None:
        self._divisors[divisor] = None

    def _carried(self, size: sympy.Expr) -> str:
        if size not in self._symbols and not size.is_Integer:
            self._declarations.append(f"input size{len(self._sizes)}: bool[{self._symbol(size)}]")
            self._sizes.append(size)
        return self._symbol(size)

    def _visit(self, node: Node) -> None:
        if node in self._names:
            return
        if node in self._members or self._is_inlined(node):
            for operand in filter(is_tensor, node.all_input_nodes):
                self._visit(operand)
            self._names[node] = f"{_op_name(node.target)}_{len(self._body)}"
            self._body.append(node)
            return
        self._names[node] = f"x{len(self._tensors)}"
        self._tensors.append(node)
        extents = ", ".join(self._symbol(expression_of(size)) for size in value_of(node).shape)
        self._declarations.append(f"input {self._names[node]}: {TYPE_NAMES[value_of(node).dtype]}[{extents}]")

    def _is_inlined(self, node: Node) -> bool:
        """An input cannot have an extent such as B * S, so the view that splits one is left outside."""
        if node not in self._placement.repeated:
            return False
        bases = [value_of(base) for base in node.all_input_nodes if is_tensor(base)]
        is_inner = any(source in self._members for source in self._placement.sources(node))
        return is_inner or all(map(_has_plain_extents, bases))

    def _symbol(self, size: sympy.Expr) -> str:
        if size.is_Integer:
            return str(size)
        number = len(self._symbols)
        fresh = string.ascii_uppercase[number % 26] + str(number // 26 or "")
        return self._symbols.setdefault(size, fresh)

    def _spelt(self, expression: sympy.Expr) -> str | None:
        if expression.is_Integer:
            return str(expression)
        if expression in self._symbols:
            return self._symbols[expression]
        operator = {sympy.Add: " + ", sympy.Mul: " * ", sympy.Pow: " ** ", FloorDiv: " // "}.get(expression.func)
        parts = [part for part in map(self._spelt, expression.args) if part is not None]
        return f"({operator.join(parts)})" if operator and len(parts) == len(expression.args) else None

    def _title(self) -> str:
        ops = Counter(_op_name(node.meta.get("original_aten", node.target)) for node in self._members)
        return "_".join(name for name, _ in ops.most_common(2))
