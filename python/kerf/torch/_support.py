"""Which nodes of a graph Kerf can take."""

import inspect

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .._native import OpClass
from ._rules import RULES, Op, Rule, Scope, UnsupportedError
from ._values import (
    BYTE_FLOATS,
    NUMBER_TYPES,
    TYPE_NAMES,
    Size,
    bytes_of,
    expression_of,
    hint,
    is_tensor,
    reads_by_address,
    value_of,
)

# In the meta of a product.
STAYS_WITH_PYTORCH = "kerf_stays_with_pytorch"

_MAX_RANK = 16
# Their results lie in a copy of their operand's whole storage, though tracing may not say so.
_KEEP_STORAGE = (torch.ops.aten.slice_scatter.default, torch.ops.aten.select_scatter.default)


class _AnyScope:
    def name(self, node: Node) -> str:
        return node.name

    def extent(self, size: Size) -> str:
        return str(size)

    def refuse_zero(self, divisor: str) -> None:
        pass


def is_write(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _rule_of(node: Node) -> Rule:
    if not isinstance(node.target, torch._ops.OpOverload) or (is_write(node) and node.target not in RULES):
        raise UnsupportedError("no such op")
    rule = RULES.get(node.target) or RULES.get(node.target.overloadpacket)
    if rule is None or not is_tensor(node):
        raise UnsupportedError("no such op")
    if node.meta.get(STAYS_WITH_PYTORCH):
        raise UnsupportedError("a product that the option `products` leaves")
    return rule


def _check_values(node: Node, rule: Rule) -> None:
    device = value_of(node).device
    for value in map(value_of, [node, *node.all_input_nodes]):
        if not isinstance(value, (torch.Tensor, *NUMBER_TYPES)) or free_unbacked_symbols(value):
            raise UnsupportedError("a size or a number that depends on data")
        if not isinstance(value, torch.Tensor):
            continue
        if value.dtype not in TYPE_NAMES or (value.dtype in BYTE_FLOATS and not rule.only_moves):
            raise UnsupportedError(f"the type {value.dtype}")
        if value.device != device or device.type not in ("cpu", "cuda"):
            raise UnsupportedError(f"a tensor on {value.device}")
        if value.layout != torch.strided or value.is_neg() or value.ndim > _MAX_RANK or 0 in map(hint, value.shape):
            raise UnsupportedError("a tensor that is empty, sparse or of too many axes")
        if any(hint(size) == 1 and not expression_of(size).is_Integer for size in value.shape):
            raise UnsupportedError("an extent that is 1 in this call, but no constant")
    has_gaps = node.target in _KEEP_STORAGE or hint(value_of(node).untyped_storage().nbytes()) != bytes_of(node)
    if has_gaps and rule.op_class != OpClass.VIEW and not is_write(node) and reads_by_address(node.graph):
        raise UnsupportedError("a result with gaps, in a graph that reads by address")


def translate(node: Node, scope: Scope) -> str:
    return _rule_of(node).translate(Op(scope, value_of(node)), *node.args, **node.kwargs)


def classify(node: Node) -> OpClass | UnsupportedError:
    """The class of a call that Kerf can take, or why it cannot."""
    try:
        rule = _rule_of(node)
        _check_values(node, rule)
        try:
            inspect.signature(rule.translate).bind(None, *node.args, **node.kwargs)
        except TypeError:
            raise UnsupportedError("these arguments") from None
        translate(node, _AnyScope())
    except UnsupportedError as error:
        return error
    return rule.op_class
