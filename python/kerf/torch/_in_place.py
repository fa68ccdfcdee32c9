"""Writes an update of a part of an input, such as a row of a KV cache, into the input itself.

Tracing turns such an update into a new tensor, which PyTorch copies over the input after the graph. Here the ops that
make it work in place again, and the graph returns the input, which PyTorch then has no need to copy.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, PlainAOTOutput
from torch._functorch._aot_autograd.schemas import OutputType
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from ._values import expression_of, value_of

aten = torch.ops.aten

# In the meta of a node: the fences that it must not be moved past.
RUNS_BEFORE = "kerf_runs_before"
# In the meta of a copy of an input that is there only in case the backward pass wants the old values.
IS_SNAPSHOT = "kerf_is_snapshot"

# Each has a twin that works in place, and touches only the elements that it changes.
_INDEXED = {
    getattr(aten, name): getattr(aten, name + "_")
    for name in (
        *("index_copy", "index_put", "index_add", "index_fill", "index_reduce", "masked_scatter", "put"),
        *("scatter", "scatter_add", "scatter_reduce"),
    )
}
# Each replaces what its view shows.
_WINDOWED: dict[object, Callable[..., Any]] = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
    aten.diagonal_scatter.default: aten.diagonal.default,
    aten.as_strided_scatter.default: aten.as_strided.default,
}


class _CannotError(Exception):
    """The input keeps its copy."""


def _is_update(node: Node) -> bool:
    return node.target in _WINDOWED or getattr(node.target, "overloadpacket", None) in _INDEXED


def _is_view(node: Node) -> bool:
    return (
        getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default or IS_SNAPSHOT in node.meta
    )


def reads_values(node: Node) -> bool:
    return not getattr(node.target, "__name__", "").startswith("sym_")


def _base(node: Node) -> Node:
    return node.all_input_nodes[0]


def _root(node: Node) -> Node:
    while _is_view(node):
        node = _base(node)
    return node


def geometry(tensor: torch.Tensor) -> list[Any]:
    """The stride of an axis of one element does not matter."""
    sizes = list(map(expression_of, tensor.shape))
    strides = [expression_of(stride) for stride, size in zip(tensor.stride(), sizes, strict=True) if size != 1]
    return [tensor.dtype, sizes, strides, expression_of(tensor.storage_offset())]


def _viewed(view: Callable[..., Any], tensor: torch.Tensor, arguments: Any, keywords: Any) -> torch.Tensor:
    shapes = tensor.fake_mode.shape_env  # type: ignore[attr-defined]
    try:
        with shapes.ignore_fresh_unbacked_symbols() if shapes else contextlib.nullcontext():
            result = view(tensor, *map_arg(arguments, value_of), **map_arg(keywords, value_of))
    except (RuntimeError, ValueError):
        # The traced result had other strides than the input, and only those allow this view.
        raise _CannotError from None
    if not isinstance(result, torch.Tensor):
        raise _CannotError
    return result


@torch.fx.has_side_effect
def fence(tensor: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
    """No region reaches across it. One before a write ends the reads of old values, and one after it starts the new."""
    return tensor


class _Input:
    """Its constructor changes nothing, and raises _CannotError if writing in place could change a result."""

    def __init__(self, tensor: Node, new_value: Node, positions: dict[Node, int]) -> None:
        self._input, self._positions = tensor, positions
        self._places = {tensor: value_of(tensor)}
        # Those that write, and those whose operand has written for them.
        self._writes: list[Node] = []
        self._wrappers: list[Node] = []
        if not self._follow(new_value, tensor, value_of(tensor)) or not self._writes:
            raise _CannotError
        self._writes.sort(key=positions.__getitem__)
        # All that will lie in the input's memory.
        self.aliases = self._with_views([tensor, *self._writes, *self._wrappers])
        self._deadlines = list(self._readers())

    def rewrite(self) -> None:
        for node in self.aliases:
            node.meta["val"] = self._place(node)
            if IS_SNAPSHOT in node.meta:
                node.target = aten.alias.default
        for node in self._wrappers:
            node.target, node.args, node.kwargs = fence, node.args[:2], {}
        fences = {}
        for node in self._writes:
            with node.graph.inserting_before(node):
                fences[node] = self._write_in_place(node)
        for reader, write in self._deadlines:
            reader.meta.setdefault(RUNS_BEFORE, []).append(fences[write])

    def _place(self, node: Node) -> torch.Tensor:
        """The view of the input that holds its value, once the updates before it work in place."""
        path = []
        while node not in self._places:
            path.append(node)
            node = _base(node)
        place = self._places[node]
        for step in reversed(path):
            if step.target is aten.as_strided.default and geometry(value_of(_base(step))) != geometry(place):
                raise _CannotError
            if not _is_update(step) and IS_SNAPSHOT not in step.meta:
                place = _viewed(step.target, place, step.args[1:], step.kwargs)  # type: ignore[arg-type]
            self._places[step] = place
        return place  # type: ignore[no-any-return]

    def _follow(self, value: Node, start: Node, window: torch.Tensor) -> bool:
        """Adds the updates from `start` to `value`, if together they make the new contents of the window."""
        updates, node = [], value
        while node is not start:
            if _is_update(node):
                updates.append(node)
            elif not _is_view(node):
                return False
            node = _base(node)
        count = expression_of(window.numel())
        if not updates or geometry(self._place(value)) != geometry(window):
            return False
        if any(expression_of(self._place(update).numel()) != count for update in updates):
            return False
        for update in updates:
            source: Any = update.args[1]
            is_wrapper = update.target in _WINDOWED and self._follow(source, _root(_base(update)), self._window(update))
            (self._wrappers if is_wrapper else self._writes).append(update)
        return True

    def _window(self, update: Node) -> torch.Tensor:
        return _viewed(_WINDOWED[update.target], self._place(update), update.args[2:], update.kwargs)

    def _with_views(self, nodes: list[Node]) -> set[Node]:
        for node in nodes:
            nodes += [user for user in node.users if _is_view(user) and _base(user) is node]
        for node in nodes:
            self._place(node)
        return set(nodes)

    def _readers(self) -> Iterator[tuple[Node, Node]]:
        """Each with the write that ends the values that it reads."""
        for alias in self.aliases:
            made = self._positions[_root(alias)]
            write = next((write for write in self._writes if self._positions[write] > made), None)
            for user in alias.users:
                is_base = user in self.aliases and alias not in tree_leaves((user.args[1:], user.kwargs))
                if write is None or is_base or user in self._wrappers or user.op == "output" or not reads_values(user):
                    continue
                if self._positions[user] > self._positions[write]:
                    raise _CannotError
                yield user, write

    def _write_in_place(self, node: Node) -> Node:
        """Returns the fence before the write."""
        graph, base, op = node.graph, _base(node), node.target
        copies: list[Node] = []
        operands: Any

        def apart(operand: Node) -> Node:
            """An op must not read the memory that it writes."""
            if operand in self.aliases:
                copies.append(operand := _add(graph, value_of(operand).clone(), aten.clone.default, operand))
            return operand

        if op in _WINDOWED:
            source: Any = node.args[1]
            # copy_ casts and broadcasts by itself.
            if source.target is aten.copy.default and source.args[1] not in self.aliases:
                source = source.args[1]
            target = _add(graph, self._window(node), _WINDOWED[op], base, *node.args[2:], **node.kwargs)
            write, operands = aten.copy_.default, ((source,), {})
        else:
            assert isinstance(op, torch._ops.OpOverload)
            target = base
            write, operands = getattr(_INDEXED[op.overloadpacket], op._overloadname), (node.args[1:], node.kwargs)
        arguments, keywords = map_arg(operands, apart)
        before = _add(graph, value_of(target), fence, target)
        for copy in copies:
            copy.meta[RUNS_BEFORE] = [before]
        written = _add(graph, value_of(target), write, before, *arguments, **keywords)
        node.target, node.args, node.kwargs = fence, (base, written), {}
        return before


def _add(graph: Graph, value: torch.Tensor, op: Callable[..., Any], *arguments: Any, **keywords: Any) -> Node:
    node = graph.call_function(op, arguments, keywords)
    node.meta["val"] = value
    return node


def _is_rebuilt_from_its_input(described: object) -> bool:
    """Then PyTorch gives the caller a view of the input, whatever the graph returns."""
    if not isinstance(described, PlainAOTOutput):
        return False
    outputs = torch._guards.TracingContext.get().fw_metadata.output_info  # type: ignore[union-attr]
    return outputs[described.idx].output_type in (OutputType.is_input, OutputType.alias_of_input)


def mutated_inputs(graph: Graph) -> dict[int, tuple[Node, Node]]:
    """Each with its new value, by the place of that among the graph's results."""
    output: Any = graph.output_node()
    inputs = {node.meta.get("desc"): node for node in graph.find_nodes(op="placeholder")}
    return {
        at: (inputs[described.mutated_input], output.args[0][at])
        for at, described in enumerate(output.meta.get("desc", []))
        if isinstance(described, InputMutationAOTOutput) and described.mutated_input in inputs
    }


def is_unseen_but_at(at: int, graph: Graph, aliases: set[Node]) -> bool:
    """What is saved for the backward pass, or copied over another input, must not change afterwards."""
    output: Any = graph.output_node()
    others = (other for other, one in enumerate(output.args[0]) if other != at and one in aliases)
    return all(_is_rebuilt_from_its_input(output.meta["desc"][other]) for other in others)


def update_in_place(graph: Graph) -> None:
    output = graph.output_node()
    results: list[Any] = list(output.args[0])  # type: ignore[arg-type]
    positions = {node: position for position, node in enumerate(graph.nodes)}
    updated: dict[int, tuple[Node, _Input]] = {}
    for at, (tensor, new_value) in mutated_inputs(graph).items():
        with contextlib.suppress(_CannotError):
            found = _Input(tensor, new_value, positions)
            if is_unseen_but_at(at, graph, found.aliases):
                updated[at] = tensor, found
    for at, (tensor, found) in updated.items():
        found.rewrite()
        with graph.inserting_before(output):
            results[at] = _add(graph, value_of(tensor), aten.detach.default, tensor)
    if updated:
        output.args = (tuple(results),)
        graph.eliminate_dead_code()
