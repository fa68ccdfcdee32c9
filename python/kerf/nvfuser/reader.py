"""Walks the syntax tree of one definition. Only the forms listed here have a meaning, and none of them is executed."""

import ast
import contextlib
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from . import samples
from .arguments import TypeName, apply, operand
from .errors import UnreadableError
from .fusion import Fusion
from .inputs_outputs import METHODS
from .ops import OPS
from .pointwise import TEMPLATES, pointwise
from .products import PRODUCTS
from .source import Definition, assigned
from .values import Number, Value

_FUNCTIONS = OPS | PRODUCTS
_TYPES = {"Double": "f64", "Float": "f32", "Half": "f16", "BFloat16": "bf16", "Int32": "i32", "Bool": "bool"}
_TYPES |= {"Int": "i64", "Index": "i64", "Short": "i16", "Char": "i8", "Byte": "u8", "Null": ""}
_TYPES |= {"Float8_e4m3fn": "f8e4m3", "Float8_e5m2": "f8e5m2"}
_TORCH_TYPES = {"float64": "f64", "double": "f64", "float32": "f32", "float": "f32", "float16": "f16", "half": "f16"}
_TORCH_TYPES |= {"bfloat16": "bf16", "int64": "i64", "long": "i64", "int32": "i32", "int": "i32", "bool": "bool"}
_TORCH_TYPES |= {"int16": "i16", "short": "i16", "int8": "i8", "uint8": "u8"}
_TORCH_TYPES |= {"float8_e4m3fn": "f8e4m3", "float8_e5m2": "f8e5m2"}
_OPERATORS = {"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "Mod": "mod", "Pow": "pow", "USub": "neg"}
_OPERATORS |= {"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Invert": "bitwise_not"}
_OPERATORS |= {"BitAnd": "bitwise_and", "BitOr": "bitwise_or", "BitXor": "bitwise_xor", "FloorDiv": "floordiv"}
_OPERATORS |= {"LShift": "bitwise_left_shift", "RShift": "bitwise_right_shift"}
_FACTORY = re.compile(rf"(?:torch\.|torch\.testing\.)?({'|'.join(samples.FACTORIES)})")
_ARITHMETIC: dict[str, Callable[..., Number]] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg")
}


@contextlib.contextmanager
def _blaming(node: ast.expr | ast.stmt) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        error.place = error.place or (node.lineno, node.col_offset)
        raise


def _refuse_what_is_lacking(definition: Definition) -> None:
    found: list[tuple[tuple[int, int], str]] = []
    for node in (node for statement in definition.body for node in ast.walk(statement)):
        match node:
            case ast.Attribute(value=ast.Attribute(attr="ops" | "Ops"), attr=op) if (
                op not in _FUNCTIONS and op not in TEMPLATES
            ):
                found.append(((node.lineno, node.col_offset), op))
            case ast.Attribute(value=ast.Name(id="DataType") | ast.Attribute(attr="DataType")) if (
                node.attr not in _TYPES
            ):
                found.append(((node.lineno, node.col_offset), f"DataType.{node.attr}"))
            case ast.Constant(value=complex()):
                found.append(((node.lineno, node.col_offset), "complex numbers"))
    first_lines: dict[str, int] = {}
    for (line, _), lacking in sorted(found):
        first_lines.setdefault(lacking, line)
    if found:
        listing = ", ".join(f"{lacking} (line {line})" for lacking, line in first_lines.items())
        raise UnreadableError(f"Kerf lacks {listing}", min(found)[0])


def _operated(sign: ast.AST, *operands: object) -> object:
    op = _OPERATORS.get(type(sign).__name__, "")
    numbers = [each for each in operands if isinstance(each, Number) and not 2**64 < abs(each) < float("inf")]
    if op in _ARITHMETIC and (len(numbers) == len(operands) or op == "neg") and isinstance(operands[0], Number):
        with contextlib.suppress(ArithmeticError):
            if op != "pow" or numbers[1] <= 64:
                return _ARITHMETIC[op](*operands)
    elif op in TEMPLATES and any(isinstance(each, Value) for each in operands):
        return pointwise(op, *map(operand, operands))
    raise UnreadableError("cannot follow this operator")


class _Reader:
    def __init__(self, definition: Definition, fusion: Fusion) -> None:
        self._definition, self._fusion = definition, fusion
        self._locals: dict[str, object] = {}
        self._outer: dict[ast.expr, object] = {}

    def statement(self, node: ast.stmt) -> None:
        with _blaming(node):
            match node:
                case (
                    ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value)
                ):
                    self._assign(target, self.value(value, _name_of(target)))
                case ast.Expr(value=value):
                    self.value(value)
                case ast.Pass() | ast.Return(value=None):
                    pass
                case _:
                    raise UnreadableError("a definition is read only if it is straight-line assignments and calls")

    def _assign(self, target: ast.expr, value: object) -> None:
        if isinstance(target, ast.Name | ast.Attribute):
            named = self._fusion.named(value, _name_of(target)) if isinstance(value, Value) else value
            self._locals[ast.unparse(target)] = named
            return
        parts = list(target.elts) if isinstance(target, ast.Tuple | ast.List) else []
        if parts and isinstance(rest := parts[-1], ast.Starred) and isinstance(value, list):
            parts[-1], value = rest.value, [*value[: len(parts) - 1], value[len(parts) - 1 :]]
        if not isinstance(value, list) or len(parts) != len(value):
            raise UnreadableError("these names do not match the results")
        for part, item in zip(parts, value, strict=True):
            self._assign(part, item)

    def value(self, node: ast.expr, wish: str = "") -> object:
        with _blaming(node):
            return self._value(node, wish)

    def _argument(self, node: ast.expr) -> object:
        value = self.value(node)
        return self._fusion.named(value, "") if isinstance(value, Value) else value

    def _arguments(self, nodes: list[ast.expr]) -> list[object]:
        values: list[object] = []
        for node in nodes:
            value = self._argument(node.value if isinstance(node, ast.Starred) else node)
            values += value if isinstance(node, ast.Starred) and isinstance(value, list) else [value]
            if len(values) > 4096:
                raise UnreadableError("this list is too long")
        return values

    def _value(self, node: ast.expr, wish: str) -> object:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._arguments(items)
            case ast.Name() | ast.Attribute() if ast.unparse(node) in self._locals:
                return self._locals[ast.unparse(node)]
            case ast.Name():
                return self._outer_value(node)
            case ast.Attribute(value=ast.Name(id="DataType") | ast.Attribute(attr="DataType")) if node.attr in _TYPES:
                return TypeName(_TYPES[node.attr])
            case ast.Attribute(value=ast.Name(id="torch" | "math"), attr="inf" | "nan"):
                return float(node.attr)
            case ast.Attribute(value=ast.Name(id="torch"), attr=name):
                if name not in _TORCH_TYPES:
                    raise UnreadableError(f"Kerf lacks torch.{name}")
                return TypeName(_TORCH_TYPES[name])
            case ast.Attribute(attr="shape") if isinstance(tensor := self.value(node.value), samples.Sample):
                return tensor.sizes
            case ast.Subscript(value=whole, slice=part):
                sequence, index = self.value(whole), self.value(part)
                if isinstance(sequence, list) and isinstance(index, int) and -len(sequence) <= index < len(sequence):
                    return sequence[index]
            case ast.UnaryOp():
                return _operated(node.op, self._argument(node.operand))
            case ast.BinOp(left=left, op=sign, right=right) | ast.Compare(left=left, ops=[sign], comparators=[right]):
                return _operated(sign, self._argument(left), self._argument(right))
            case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str(spelling))]):
                with contextlib.suppress(ValueError):
                    return float(spelling)
            case ast.Call() if factory := _FACTORY.fullmatch(ast.unparse(node.func)):
                given = {each.arg: each.value for each in node.keywords}
                sizes = [given[key] for key in ("size", "shape") if key in given]
                dtype = self.value(given["dtype"]) if "dtype" in given else None
                return samples.made_by(factory[1], self._arguments(node.args + sizes), getattr(dtype, "dtype", None))
            case ast.Call(func=ast.Attribute(value=owner, attr=name)):
                return self._call(node, owner, name, wish)
        raise UnreadableError(f"cannot follow '{ast.unparse(node)[:60]}' without running the script")

    def _outer_value(self, node: ast.Name) -> object:
        definition = self._definition
        # A function's body sees the names as they are when it is called.
        is_inside = definition.line <= node.lineno <= (definition.body[-1].end_lineno or 0)
        line = (
            max(definition.line, definition.inputs.lineno + 1 if definition.inputs else 0) if is_inside else node.lineno
        )
        if (source := assigned(node.id, definition.scopes, line)) is None:
            raise UnreadableError(f"the value of '{node.id}' is not known here")
        if source not in self._outer:
            self._outer[source] = self.value(source)
        return self._outer[source]

    def _call(self, node: ast.Call, owner: ast.expr, name: str, wish: str) -> object:
        is_op = isinstance(owner, ast.Attribute) and owner.attr in ("ops", "Ops")
        subject = [] if is_op or name in METHODS else [self.value(owner)]
        positional = subject + self._arguments(node.args)
        keywords = {each.arg or "**": self._argument(each.value) for each in node.keywords}
        if subject and isinstance(subject[0], samples.Sample):
            if name == "to" and isinstance(wanted := [*positional, *keywords.values()][-1], TypeName):
                return replace(subject[0], dtype=wanted.dtype)
            return samples.after_method(subject[0], name, positional[1:] + list(keywords.values()))
        if is_op and name in TEMPLATES and not keywords:
            if name == "clamp" and len(positional) == 3 and None in positional[1:]:
                name = "minimum" if positional[1] is None else "maximum"
                positional.remove(None)
            return pointwise(name, *map(operand, positional))
        function = (_FUNCTIONS if is_op or name in ("size", "shape") else METHODS).get(name)
        if function is None:
            raise UnreadableError(f"cannot follow this call of '{name}'")
        self._fusion.wish = wish
        return apply(name, function, positional, keywords, self._fusion)


def _name_of(target: ast.expr) -> str:
    return target.id if isinstance(target, ast.Name) else target.attr if isinstance(target, ast.Attribute) else ""


def translate(definition: Definition) -> str:
    _refuse_what_is_lacking(definition)
    inputs, note = None, ""
    if definition.inputs:
        try:
            inputs = _Reader(definition, Fusion(None)).value(definition.inputs)
        except UnreadableError as error:
            note = f"# The inputs were not read: line {(error.place or (0, 0))[0]}: {error}\n"
    fusion = Fusion(inputs if isinstance(inputs, list) and inputs else None)
    reader = _Reader(definition, fusion)
    for statement in definition.body:
        reader.statement(statement)
    with _blaming(definition.body[-1]):
        return note + fusion.text()
