"""PyTorch's fused attention and its backward op, as ops of one result each, and how those read in the fusion language.

No tensor of scores passes between them: the gradients compute the weights again, from the logarithm of each row's sum.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._native import OpClass
from ._rules import Op, rule
from ._support import classify
from ._values import TYPE_NAMES, value_of

aten = torch.ops.aten

_BACKWARD_OF = {
    getattr(aten, name).default: getattr(aten, name + "_backward").default
    for kind in ("flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention")
    for name in [f"_scaled_dot_product_{kind}"]
}

_LIBRARY = torch.library.Library("kerf", "FRAGMENT")


class _Scores:
    """Heads that share their keys get an axis of their own, so that those are read once for all."""

    def __init__(self, op: Op, q: Node, k: Node, v: Node, mask: Node | None, is_causal: bool, scale: Any) -> None:
        batch, heads, rows, width = value_of(q).shape
        _, groups, keys, _ = value_of(k).shape
        self._op, self._dtype = op, TYPE_NAMES[value_of(q).dtype]
        self._is_grouped = not statically_known_true(heads == groups)
        self._heads = [batch, groups, heads // groups]
        self.q = self.by_query(q)
        self.k, self.v = (f"unsqueeze({op.as_is(one)}, 2)" if self._is_grouped else op.as_is(one) for one in (k, v))
        self.scale = f"{op.extent(width)} ** -0.5" if scale is None else op.operand(scale)
        self.text = f"matmul({self.q}, {self.transposed(self.k)}) * {self.scale}"
        if mask is not None:
            whole = f"expand({op.as_is(mask)}, {op.shape([batch, heads, rows, keys])})"
            self.text += f" + {self._grouped(whole, [rows, keys])}"
        if is_causal:
            self.text = f"where(iota({op.extent(keys)}) <= unsqueeze(iota({op.extent(rows)}), 1), {self.text}, -inf)"
        self.largest = f"max({self.text}, [-1], keepdim=true)"
        self._may_be_empty = mask is not None

    def _grouped(self, text: str, inner: list[Any]) -> str:
        return f"reshape({text}, {self._op.shape([*self._heads, *inner])})" if self._is_grouped else text

    def by_query(self, tensor: Node) -> str:
        return self._grouped(self._op.as_is(tensor), list(value_of(tensor).shape[2:]))

    def transposed(self, text: str) -> str:
        return f"permute({text}, {[0, 1, 2, 4, 3] if self._is_grouped else [0, 1, 3, 2]})"

    def product(self, of_scores: str, other: str) -> str:
        return f"matmul(cast({of_scores}, {self._dtype}), {other})"

    def result(self, text: str) -> str:
        return f"cast(reshape({text}, {self._op.shape()}), {self._op.dtype})"

    def or_zero(self, text: str) -> str:
        """For a row that sees no key. Clearing its weights instead would keep the products in two kernels."""
        return f"where({self.largest} == -inf, 0, {text})" if self._may_be_empty else text

    def summed_over_heads(self, text: str) -> str:
        return f"sum({text}, [2])" if self._is_grouped else text


class _Gradients(_Scores):
    def __init__(self, op: Op, gradient: Node, out: Node, logarithm: Node, *forward: Any) -> None:
        super().__init__(op, *forward)
        self.given = self.by_query(gradient)
        self.weights = f"exp({self.text} - unsqueeze({self.by_query(logarithm)}, -1))"
        mean = f"sum({self.given} * {self.by_query(out)}, [-1], keepdim=true)"
        self.of_scores = f"{self.weights} * (matmul({self.given}, {self.transposed(self.v)}) - {mean})"


def _define(name: str, kind: type[_Scores], formula: Callable[[Any], str]) -> Any:
    """Only Kerf runs such an op, so it needs no kernel of PyTorch's."""
    saved = "Tensor gradient, Tensor out, Tensor logarithm, " if kind is _Gradients else ""
    _LIBRARY.define(f"{name}({saved}Tensor q, Tensor k, Tensor v, Tensor? mask, bool causal, float? scale) -> Tensor")
    defined = getattr(torch.ops.kerf, name).default

    @rule(OpClass.OPAQUE, defined)
    def translate(op: Op, *arguments: Any) -> str:
        scores = kind(op, *arguments)
        return scores.result(formula(scores))

    return defined


_FORWARD = (
    _define("attention", _Scores, lambda s: s.or_zero(s.product(f"softmax({s.text})", s.v))),
    _define(
        "attention_logsumexp",
        _Scores,
        lambda s: s.or_zero(f"{s.largest} + log(sum(exp({s.text} - {s.largest}), [-1], keepdim=true))"),
    ),
)
_GRADIENTS = (
    _define("attention_grad_q", _Gradients, lambda s: f"{s.product(s.of_scores, s.k)} * {s.scale}"),
    _define(
        "attention_grad_k",
        _Gradients,
        lambda s: s.summed_over_heads(f"{s.product(s.transposed(s.of_scores), s.q)} * {s.scale}"),
    ),
    _define("attention_grad_v", _Gradients, lambda s: s.summed_over_heads(s.product(s.transposed(s.weights), s.given))),
)


def _arguments(node: Node) -> dict[str, Any]:
    schema = node.target._schema.arguments  # type: ignore[union-attr]
    given = dict(zip((one.name for one in schema), node.args, strict=False)) | node.kwargs
    return {one.name: one.default_value for one in schema} | given


def _results(node: Node) -> dict[Any, Node]:
    return {user.args[1]: user for user in node.users if user.target is operator.getitem}


def _add(before: Node, value: torch.Tensor, op: Any, *arguments: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(op, arguments)
    node.meta = before.meta | {"val": value}
    return node


def _replace(forward: Node) -> None:
    """Both passes or neither, since they agree on the shape of the logarithms. What is left unused is dropped later."""
    given, results = _arguments(forward), _results(forward)
    q, k, v = given["query"], given["key"], given["value"]
    passes = {user for one in results.values() for user in one.users if user.target is _BACKWARD_OF[forward.target]}
    # PyTorch draws all random numbers. One of its kernels aligns a causal mask with the last key, not the first.
    is_aligned = forward.target is not aten._scaled_dot_product_flash_attention.default or not given["is_causal"]
    if given["dropout_p"] or not (is_aligned or statically_known_true(value_of(q).shape[2] == value_of(k).shape[2])):
        return
    if any(not passes.issuperset(one.users) for at, one in results.items() if at != 0):
        return
    operands = q, k, v, given.get("attn_mask", given.get("attn_bias")), given["is_causal"], given["scale"]
    with value_of(q).fake_mode:
        rows = value_of(q).new_empty(
            value_of(q).shape[:-1], dtype=torch.promote_types(value_of(q).dtype, torch.float32)
        )
    out, logarithm = (
        _add(forward, value, op, *operands) for value, op in zip((value_of(forward)[0], rows), _FORWARD, strict=True)
    )
    new = {results[0]: out} if 0 in results else {}
    for backward in passes:
        for at, old in _results(backward).items():
            if at >= len(_GRADIENTS):  # the mask's
                return
            new[old] = _add(backward, value_of(old), _GRADIENTS[at], backward.args[0], out, logarithm, *operands)
    if all(isinstance(classify(node), OpClass) for node in (out, logarithm, *new.values())):
        for old, node in new.items():
            old.replace_all_uses_with(node)
        for node in (*passes, forward):
            for unused in (*node.users, node):
                node.graph.erase_node(unused)


def take_attention(graph: Graph, is_wanted: Callable[[Node], bool]) -> None:
    """`graph` has both passes, if there are two."""
    for node in [node for node in graph.nodes if node.target in _BACKWARD_OF and is_wanted(node)]:
        _replace(node)
    graph.eliminate_dead_code()
