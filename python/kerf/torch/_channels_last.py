"""Gives a CPU's convolutions channels-last tensors, which they would otherwise rearrange in every call.

The layout spreads from a convolution through the ops that work in any layout. Every other op, and the caller, gets the
layout that tracing gave it. Both changes are copies, which mostly fuse into the kernel that makes the tensor.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_map_only

from .._native import OpClass
from ._support import classify
from ._values import inverse, memory_order, value_of

aten = torch.ops.aten

# With the number of their leading arguments that are images or filters.
_CONVOLUTIONS = {aten.convolution.default: 2, aten.convolution_backward.default: 3}
_FOLLOW_THEIR_OPERAND = {
    operator.getitem,
    aten.alias.default,
    aten.detach.default,
    aten.cat.default,
    aten.max_pool2d_with_indices.default,
    aten.max_pool2d_with_indices_backward.default,
    aten.avg_pool2d.default,
    aten.avg_pool2d_backward.default,
}


def _channels_last(value: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(value, memory_format=torch.channels_last) if value.ndim == 4 else value


def _differs(value: Any) -> bool:
    """From its channels-last form."""
    if isinstance(value, tuple | list):
        return any(map(_differs, value))
    return isinstance(value, torch.Tensor) and memory_order(value) != memory_order(_channels_last(value))


def _is_plain_convolution(node: Node) -> bool:
    if node.target not in _CONVOLUTIONS:
        return False
    image = value_of(node.all_input_nodes[0])
    groups = node.args[-1 if node.target is aten.convolution.default else -2]
    return bool(image.ndim == 4 and image.is_cpu and image.is_floating_point() and groups == 1)


class _Pass:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        # With the value that tracing gave each.
        self._moved: dict[Node, Any] = {}
        self._copies: dict[Node, Node] = {}

    def run(self) -> None:
        for node in list(self._graph.nodes):
            moved = [operand for operand in node.all_input_nodes if operand in self._moved]
            if _is_plain_convolution(node):
                for position in range(_CONVOLUTIONS[node.target]):
                    operand = node.args[position]
                    if _differs(value_of(operand)):
                        node.update_arg(position, self._copy(operand, node, self._to_channels_last))
                self._move(node)
            elif moved and self._works_in_any_layout(node):
                self._move(node)
            else:
                for operand in moved:
                    node.replace_input_with(operand, self._copy(operand, node, self._to_traced_layout))

    def _works_in_any_layout(self, node: Node) -> bool:
        if getattr(node.target, "is_view", False) and any(user.op == "output" for user in node.users):
            return False  # It must share the storage that the caller gets.
        return node.target in _FOLLOW_THEIR_OPERAND or classify(node) in (OpClass.POINTWISE, OpClass.REDUCTION)

    def _move(self, node: Node) -> None:
        if _differs(value_of(node)):
            self._moved[node] = value_of(node)
            node.meta["val"] = tree_map_only(torch.Tensor, _channels_last, value_of(node))

    def _copy(self, node: Node, user: Node, make: Callable[[Node], Node]) -> Node:
        if node not in self._copies:
            with self._graph.inserting_before(user):
                self._copies[node] = make(node)
        return self._copies[node]

    def _to_channels_last(self, node: Node) -> Node:
        return self._add(aten.clone.default, node, memory_format=torch.channels_last)

    def _to_traced_layout(self, node: Node) -> Node:
        order = memory_order(self._moved[node])
        if order == sorted(order):
            return self._add(aten.clone.default, node, memory_format=torch.contiguous_format)
        dense = self._add(
            aten.clone.default, self._add(aten.permute.default, node, order), memory_format=torch.contiguous_format
        )
        return self._add(aten.permute.default, dense, inverse(order))

    def _add(self, op: Callable[..., Any], operand: Node, *arguments: Any, **keywords: Any) -> Node:
        node = self._graph.call_function(op, (operand, *arguments), keywords)
        node.meta["val"] = op(value_of(operand), *arguments, **keywords)
        return node


def use_channels_last(graph: Graph) -> None:
    _Pass(graph).run()
