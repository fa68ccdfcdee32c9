"""The stages from a graph that torch.compile hands over to a function that runs it."""

import operator
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.compile_utils import fx_graph_cse
from torch.fx import Graph, GraphModule, Node
from torch.fx.graph import _BoxedCodeGen

from .. import _native
from .._native import OpClass
from ._attention import take_attention
from ._call import RegionCall
from ._channels_last import use_channels_last
from ._counts import Compilations, OpCounts
from ._decompositions import decompositions
from ._in_place import update_in_place
from ._overwrites import Overwrites
from ._partitioner import partition
from ._products import choice_of_products, leave_products
from ._regions import Placement
from ._suite import SuiteFile
from ._values import value_of
from ._writer import Region, Writer

# Layers and graphs that have the same region share its kernels, which go with the last of them.
_FUSIONS: "weakref.WeakValueDictionary[tuple[str, str, str, int], _native.Fusion]" = weakref.WeakValueDictionary()


class Backend:
    """A backend for torch.compile. docs/reference/python.md describes the options.

    A region's results and the memory between its kernels come from PyTorch's allocator in each call. Its kernels are
    unloaded with the last graph that has it, as by torch.compiler.reset().
    """

    __name__ = "kerf"

    def __init__(
        self,
        *,
        device: str | None = None,
        suite: str | os.PathLike[str] | None = None,
        policy: str = "min-cut",
        budget: int | None = None,
        max_variants: int = 64,
        products: str = "faster",
    ) -> None:
        # Bad options are refused here, not in the middle of a compilation.
        _native.values_to_keep([], policy, budget)
        _native.Fusion("input x: f32[1]\noutput x", device or "cpu", "", max_variants)
        self._takes = choice_of_products(products, device)
        self._device, self._policy, self._budget, self._max_variants = device, policy, budget, max_variants
        self._suite = None if suite is None else Path(suite).absolute()
        if self._suite is not None:
            self._suite.mkdir(parents=True, exist_ok=True)
        self.ops = OpCounts()
        self.compilations = Compilations()

    def __call__(
        self, module: GraphModule, example_inputs: Sequence[Any], *, mode: str | None = None
    ) -> Callable[..., Any]:
        """A `mode` is meant for Inductor, and changes nothing."""
        compiler = aot_autograd(
            fw_compiler=self._compile,
            inference_compiler=lambda graph, inputs: self._compile(self._prepared(graph), inputs),
            partition_fn=lambda joint, _, **how: self._partition(self._prepared(joint), how["num_fwd_outputs"]),
            decompositions=decompositions(),
        )
        return compiler(module, example_inputs)

    def _prepared(self, module: GraphModule) -> GraphModule:
        module.graph = fx_graph_cse(module.graph)
        module.graph.eliminate_dead_code()
        use_channels_last(module.graph)
        take_attention(module.graph, self._takes)
        return module

    def _partition(self, joint: GraphModule, forward_outputs: int) -> tuple[GraphModule, GraphModule]:
        # What lies on both sides of a product is written, whoever multiplies.
        leave_products(joint.graph, lambda _: False)
        return partition(joint, forward_outputs, self._policy, self._budget)

    def _compile(self, module: GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        self.compilations.graphs += 1
        leave_products(module.graph, self._takes)
        update_in_place(module.graph)
        placement, overwrites = Placement(module.graph.nodes), Overwrites(module.graph)
        graph = Graph()
        copies: dict[Node, Node] = {}
        taken: set[Node] = set()
        left: set[Node] = set()

        def copy_of(node: Node) -> Node:
            if node not in copies:
                copies[node] = graph.node_copy(node, copy_of)
                # The same view where the strides are as traced, and a copy where one of PyTorch's ops chose others.
                if node.target is torch.ops.aten.view.default:
                    copies[node].target = torch.ops.aten.reshape.default
                left.add(node)
            return copies[node]

        def write(members: list[Node]) -> Region:
            return Writer(members, placement).write(
                lambda inputs: overwrites.allowed(members, inputs, lambda node: node in copies or node in taken)
            )

        for anchor, regions in placement.regions().items():
            for region, fusion in (
                one for members in regions for one in self._within_limits(members, placement, write)
            ):
                self.compilations.regions += 1
                file = None if self._suite is None else SuiteFile(self._suite, region)
                call = _add_call(graph, RegionCall(region, fusion, file, self.compilations), region, copy_of)
                for position, node in enumerate(region.results):
                    copies[node] = graph.call_function(operator.getitem, (call, position))
                for node, tensor in region.updates.items():
                    copies[node] = graph.call_function(torch.Tensor.detach, (copy_of(tensor),))
                taken.update(region.nodes)
            copy_of(anchor)
        self._count(placement.verdicts, taken, left)

        graph.set_codegen(_BoxedCodeGen())
        forward = GraphModule(module, graph).forward

        def run(arguments: list[Any]) -> Any:
            return forward(arguments)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _within_limits(
        self, members: list[Node], placement: Placement, write: Callable[[list[Node]], Region]
    ) -> Iterator[tuple[Region, _native.Fusion]]:
        """Only the compiler can count a text's ops, so it is asked. Any other fault ends up at its one op."""
        region = write(members)
        device = self._device or str(region.device)
        key = (region.text, device, f"<region {region.title}>", self._max_variants)
        try:
            fusion = _FUSIONS.get(key) or _FUSIONS.setdefault(key, _native.Fusion(*key))
        except _native.Error:
            if len(members) == 1:
                raise
            for half in placement.halves(members):
                yield from self._within_limits(half, placement, write)
        else:
            yield region, fusion

    def _count(self, verdicts: Mapping[Node, OpClass | Exception], taken: set[Node], left: set[Node]) -> None:
        for node, verdict in verdicts.items():
            if not isinstance(node.target, torch._ops.OpOverload) or node.target.__name__.startswith("sym_"):
                continue
            name = node.target.overloadpacket.__name__
            if node in left and (verdict == OpClass.VIEW or node.target.is_view):
                self.ops.views[name] += 1
            elif node in left:
                self.ops.left[name] += 1
                self.ops.reasons[name] = str(verdict) if isinstance(verdict, Exception) else "PyTorch reads this fill"
            elif node in taken:
                self.ops.taken[name] += 1


def _add_call(graph: Graph, call: RegionCall, region: Region, copy_of: Callable[[Node], Node]) -> Node:
    symbols: list[Any] = []
    if call.symbols:
        shapes = value_of(region.nodes[0]).fake_mode.shape_env
        symbols = graph.materialize_symints([shapes.create_symintnode(symbol, hint=None) for symbol in call.symbols])
    return graph.call_function(call, (list(map(copy_of, region.tensors)), symbols, list(map(copy_of, region.scalars))))


def by_name(
    module: GraphModule, example_inputs: Sequence[Any], *, options: dict[str, Any] | None = None, **_: object
) -> Callable[..., Any]:
    """What `backend="kerf"` calls."""
    return Backend(**(options or {}))(module, example_inputs)
