"""Translates any graph of Kerf's, at fixed sizes, to the source of a PyTorch function.

As in Kerf, half values are computed in f32, and rounded only by a cast or as an output. PyTorch gets primitive ops, so
its times are not those of library calls such as cuDNN's batch norm. `prod` has no translation; no workload uses it.
"""

from __future__ import annotations

import ast
import math

from .errors import PeerError
from .graph import Graph, evaluate_size
from .workloads import Sizes

TYPES = {"f64": "float64", "f32": "float32", "f16": "float16", "bf16": "bfloat16", "i64": "int64", "i32": "int32"}
TYPES |= {"i16": "int16", "i8": "int8", "u8": "uint8", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
# A cast to one of these saturates.
RANGES = {"i16": (-32768, 32767), "i8": (-128, 127), "u8": (0, 255), "f8e4m3": (-448, 448), "f8e5m2": (-57344, 57344)}
LITERALS = {"true": "True", "false": "False", "inf": "float('inf')", "nan": "float('nan')"}
SAME_NAME = [
    "abs",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log1p",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "sin",
    "cos",
    "tan",
    "tanh",
    "erf",
    "erfc",
    "sigmoid",
    "relu",
    "floor",
    "ceil",
    "round",
    "trunc",
    "sign",
    "isnan",
    "isinf",
    "isfinite",
    "maximum",
    "minimum",
    "fmod",
    "atan2",
]

# Ops whose operands are all tensors of the result's type.
POINTWISE = {name: f"torch.{name}({{all}})" for name in SAME_NAME} | {
    "div_trunc": "torch.div({all}, rounding_mode='trunc')"
}
OTHERS = {
    "sum": "torch.sum({0}, {axes}, {keepdim}, dtype={computed})",
    "max": "torch.amax({0}, {axes}, {keepdim})",
    "min": "torch.amin({0}, {axes}, {keepdim})",
    "any": "torch.any({0}, {axes}, {keepdim})",
    "all": "torch.all({0}, {axes}, {keepdim})",
    "argmax": "torch.argmax({0}, {axis}, {keepdim})",
    "argmin": "torch.argmin({0}, {axis}, {keepdim})",
    "cumsum": "torch.cumsum({0}, {1})",
    "cumprod": "torch.cumprod({0}, {1})",
    "cummax": "torch.cummax({0}, {1}).values",
    "cummin": "torch.cummin({0}, {1}).values",
    "sort": "torch.sort({0}, dim={1}, descending={descending}, stable=True).values",
    "argsort": "torch.sort({0}, dim={1}, descending={descending}, stable=True).indices",
    "scatter": "torch.scatter({0}, {1}, {2}.long(), {3}.to({computed}))",
    "scatter_add": "torch.scatter_add({0}, {1}, {2}.long(), {3}.to({computed}))",
    "flip": "{0}.flip({1})",
    "reshape": "{0}.reshape({shape})",
    "expand": "{0}.expand({shape})",
    "permute": "{0}.permute({1})",
    "slice": "{0}[(slice(None),) * {1} + (slice({2}, {3}, {step}),)]",
    "pad": "torch.nn.functional.pad({0}, [0, 0] * ({0}.dim() - 1 - {1}) + [{2}, {3}], value={value})",
    "concat": "torch.cat({0}, {1})",
    "index_select": "torch.index_select({0}, {1}, {2}.reshape(-1)).reshape({shape})",
    "gather": "torch.gather({0}, {1}, {2}.long())",
    "full": "torch.full({shape}, {1}, dtype={stored}, device=device).to({computed})",
    "iota": "torch.arange({0}, dtype={computed}, device=device)",
    "rand": "rand({shape}, {1})",
    "materialize": "{0}",
}


def torch_type(dtype: str) -> str:
    return TYPES.get(dtype, dtype)


def _stored(dtype: str) -> str:
    return f"torch.{torch_type(dtype)}"


def _computed(dtype: str) -> str:
    return _stored("f32" if dtype in ("f16", "bf16", "f8e4m3", "f8e5m2") else dtype)


class _Translator(ast.NodeTransformer):
    def __init__(self, graph: Graph, sizes: Sizes, scalars: dict[str, str]) -> None:
        self._graph, self._sizes = graph, sizes
        self._constants = LITERALS | {name: f"({value})" for name, value in (*sizes.items(), *scalars.items())}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        # The prefix keeps the graph's names apart from Python's.
        return ast.Name(f"v_{node.id}" if node.id in self._graph.values else self._constants.get(node.id, node.id))

    def text(self, node: ast.expr) -> str:
        return ast.unparse(self.visit(ast.parse(ast.unparse(node))))

    def statement(self, name: str) -> str:
        value = self._graph.values[name]
        node, computed = value.expression, _computed(value.dtype)
        if node is None:
            return f"in_{name}.to({computed})"
        if isinstance(node, ast.BinOp) and value.dtype != "number":
            sides = [ast.Name(self._operand(side, value.dtype)) for side in (node.left, node.right)]
            return ast.unparse(ast.BinOp(sides[0], node.op, sides[1]))
        if not isinstance(node, ast.Call):
            return self.text(node)

        op = ast.unparse(node.func)
        if op == "cast":
            operand = self.tensor(node.args[0], value.dtype)
            if value.dtype in RANGES and "f" in self._dtype(node.args[0]):
                operand = f"{self.text(node.args[0])}.clamp{RANGES[value.dtype]}"
            return f"{operand}.to({_stored(value.dtype)}).to({computed})"
        if op == "where":
            sides_text = ", ".join(self.tensor(side, value.dtype) for side in node.args[1:])
            return f"torch.where({self.text(node.args[0])}, {sides_text})"
        if op == "matmul":
            # A GPU multiplies halves as they are, and rounds the result too. It has no product of wide integers.
            on_gpu = _stored(value.dtype if "f" in value.dtype else "f64")
            factors = (
                f"{self.text(one)}.to({_stored(value.dtype)}).to({computed} if device == 'cpu' else {on_gpu})"
                for one in node.args
            )
            return f"torch.matmul({', '.join(factors)}).to({computed})"
        if op in POINTWISE:
            is_test = op.startswith("is")
            operands = [self.text(one) if is_test else self.tensor(one, value.dtype) for one in node.args]
            return POINTWISE[op].format(all=", ".join(operands))
        if op not in OTHERS:
            raise PeerError(f"there is no translation of {op} to PyTorch")
        fields = {"keepdim": "False", "descending": "False"} | {
            str(word.arg): self.text(word.value) for word in node.keywords
        }
        fields |= {"shape": str(list(value.shape)), "computed": computed, "stored": _stored(value.dtype)}
        if op == "sum" and (spread := self._spread_of(node)):
            return "torch.var({}, {axes}, correction=0, keepdim={keepdim}) * {}".format(*spread, **fields)
        return OTHERS[op].format(*map(self.text, node.args), **fields)

    def tensor(self, node: ast.expr, dtype: str) -> str:
        if self._dtype(node) == "number":
            return f"torch.full((), {self.text(node)}, dtype={_computed(dtype)}, device=device)"
        return self._operand(node, dtype)

    def _operand(self, node: ast.expr, dtype: str) -> str:
        own = self._dtype(node)
        if own == "number":
            return f"({self.text(node)})"
        return self.text(node) + ("" if _computed(own) == _computed(dtype) else f".to({_computed(dtype)})")

    def _dtype(self, node: ast.expr) -> str:
        value = self._graph.values.get(ast.unparse(node))
        return value.dtype if value else "number"

    def _definition(self, node: ast.expr) -> ast.expr | None:
        value = self._graph.values.get(ast.unparse(node))
        return value.expression if value else None

    def _spread_of(self, total: ast.Call) -> tuple[str, int] | None:
        """x and n, if this sums n values of (x - mean(x))^2. In that form PyTorch would read x a second time."""
        square = self._definition(total.args[0])
        if not isinstance(square, ast.BinOp) or ast.unparse(square) != "{0} * {0}".format(ast.unparse(square.left)):
            return None
        deviation = self._definition(square.left)
        if not (isinstance(deviation, ast.BinOp) and isinstance(deviation.op, ast.Sub)):
            return None
        x, expansion = deviation.left, self._definition(deviation.right)
        if not (isinstance(expansion, ast.Call) and ast.unparse(expansion.func) == "expand"):
            return None
        mean = self._definition(expansion.args[0])
        if not (isinstance(mean, ast.BinOp) and isinstance(mean.op, ast.Div)):
            return None
        summed, axes = self._definition(mean.left), total.keywords[0].value
        if summed is None or ast.unparse(summed) != f"sum({ast.unparse(x)}, axes={ast.unparse(axes)}, keepdim=true)":
            return None
        shape = self._graph.values[ast.unparse(x)].shape
        count = math.prod(shape[axis] for axis in ast.literal_eval(axes))
        is_size = all(name.id in self._sizes for name in ast.walk(mean.right) if isinstance(name, ast.Name))
        return (self.text(x), count) if is_size and evaluate_size(mean.right, self._sizes) == count else None


def translate(graph: Graph, sizes: Sizes, scalars: dict[str, str]) -> str:
    """`fusion` takes the inputs, and returns the outputs. It needs the globals `torch`, `device` and `rand`."""
    if missing := [name for name in graph.scalars if name not in scalars]:
        raise PeerError(f"the '# scalars:' line gives no value for {', '.join(missing)}")
    translator = _Translator(graph, sizes, scalars)
    lines = [f"v_{name} = {translator.statement(name)}" for name in graph.values]
    lines += [
        f"in_{name}.copy_({translator.tensor(value, graph.values[name].dtype)})"
        for name, value in graph.updates.items()
    ]
    outputs = (f"v_{name}.to({_stored(graph.values[name].dtype)}).contiguous()" for name in graph.outputs)
    lines.append(f"return [{', '.join(outputs)}]")
    return "\n    ".join([f"def fusion({', '.join(f'in_{name}' for name in graph.inputs)}):", *lines])
