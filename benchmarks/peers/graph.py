"""Reads what `kerfc emit --stage graph` prints. Its expressions are Python's too."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from .errors import PeerError
from .workloads import Sizes

BYTES = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2, "i64": 8, "i32": 4, "i16": 2}
BYTES |= dict.fromkeys(("bool", "i8", "u8", "f8e4m3", "f8e5m2"), 1)

_SIZE_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


@dataclass(frozen=True)
class Value:
    dtype: str  # "number" if it is no tensor
    shape: tuple[int, ...] = ()
    expression: ast.expr | None = None  # None for an input

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * BYTES[self.dtype]


@dataclass
class Graph:
    values: dict[str, Value] = field(default_factory=dict)  # in an order that can be evaluated
    inputs: list[str] = field(default_factory=list)
    scalars: dict[str, str] = field(default_factory=dict)  # their types
    outputs: list[str] = field(default_factory=list)
    updates: dict[str, ast.expr] = field(default_factory=dict)


def evaluate_size(node: ast.expr, sizes: Sizes) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.Name) and node.id in sizes:
        return sizes[node.id]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -evaluate_size(node.operand, sizes)
    if isinstance(node, ast.BinOp) and type(node.op) in _SIZE_OPERATORS:
        return _SIZE_OPERATORS[type(node.op)](evaluate_size(node.left, sizes), evaluate_size(node.right, sizes))
    raise PeerError(f"cannot evaluate the size {ast.unparse(node)} from {sizes}")


def _expression(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


def _value(type_text: str, sizes: Sizes, expression: ast.expr | None = None) -> Value:
    dtype, _, extents = type_text.partition("[")
    shape = _expression("[" + (extents or "]"))
    assert isinstance(shape, ast.List)
    return Value(dtype, tuple(evaluate_size(extent, sizes) for extent in shape.elts), expression)


def parse_graph(text: str, sizes: Sizes) -> Graph:
    graph = Graph()
    for line in text.splitlines():
        if found := re.fullmatch(r"input (\w+): (.+)", line):
            graph.inputs.append(found[1])
            graph.values[found[1]] = _value(found[2], sizes)
        elif found := re.fullmatch(r"scalar (\w+): (\w+)", line):
            graph.scalars[found[1]] = found[2]
        elif found := re.fullmatch(r"output (\w+)", line):
            graph.outputs.append(found[1])
        elif found := re.fullmatch(r"update (\w+) = (.+)", line):
            graph.updates[found[1]] = _expression(found[2])
        elif found := re.fullmatch(r"(\w+) = (.+) # (.+)", line):
            graph.values[found[1]] = _value(found[3], sizes, _expression(found[2]))
        elif found := re.fullmatch(r"(\w+) = (\w+)", line):
            same = graph.values[found[2]]
            graph.values[found[1]] = Value(same.dtype, same.shape, _expression(found[2]))
        else:
            raise PeerError(f"cannot read this line of the graph: {line}")
    return graph
