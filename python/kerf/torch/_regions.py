"""Groups the nodes that Kerf takes into regions, each of which becomes one fusion.

PyTorch's nodes keep their order, and a *slot* is the gap before one of them. A node runs in the last slot that its
users allow, so that what is computed again for a backward pass meets its users. One that only leads to outputs runs
beside its operands. Within a slot, nodes that share a tensor form a region, which the compiler cuts into kernels.

With its products, a whole model would be one region, and be planned again for each new shape. So a region ends where
one product of matrices feeds another, and layers share their texts. Batched products, as in attention, end none.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from torch.fx import Node

from .._native import OpClass
from ._in_place import RUNS_BEFORE
from ._support import classify
from ._values import is_tensor, value_of


class Placement:
    def __init__(self, nodes: Iterable[Node]) -> None:
        """The nodes are a graph, or a part of one that holds all their operands."""
        self.verdicts = {node: classify(node) for node in nodes}
        classes = {node: verdict for node, verdict in self.verdicts.items() if isinstance(verdict, OpClass)}
        # Views and fills cost nothing within a kernel, so each region that needs one has its own.
        self.repeated = {
            node
            for node, op_class in classes.items()
            if op_class == OpClass.VIEW or not any(map(is_tensor, node.all_input_nodes))
        }
        self.fused = classes.keys() - self.repeated
        self.anchors = [node for node in self.verdicts if node not in classes]
        self._anchor_slots = {node: slot for slot, node in enumerate(self.anchors)}
        self._first_slot = sum(node.op == "placeholder" for node in self.anchors)
        self._slots: dict[Node, float] = {}
        self._place()

    def sources(self, node: Node) -> Iterator[Node]:
        """Its operands, looking through repeated nodes."""
        for operand in node.all_input_nodes:
            yield from self.sources(operand) if operand in self.repeated else [operand]

    def readers(self, node: Node) -> Iterator[Node]:
        for user in filter(self.verdicts.__contains__, node.users):
            yield from self.readers(user) if user in self.repeated else [user]

    def spans_regions(self, node: Node) -> bool:
        readers = filter(self.fused.__contains__, self.readers(node))
        return node in self.fused and any(self._slots[reader] != self._slots[node] for reader in readers)

    def regions(self) -> dict[Node, list[list[Node]]]:
        """For each of PyTorch's nodes, the regions that run just before it."""
        by_slot = defaultdict(list)
        for node in self.verdicts:
            if node in self.fused:
                by_slot[int(self._slots[node])].append(node)
        return {
            anchor: [region for stage in self._stages(by_slot[slot]) for region in self._connected(stage)]
            for slot, anchor in enumerate(self.anchors)
        }

    def halves(self, members: list[Node]) -> tuple[list[Node], list[Node]]:
        """Of a region, to run in this order. Each node lies beside what it is computed from, so few values cross."""
        unseen, ordered = set(members), []
        last = [node for node in members if unseen.isdisjoint(self.readers(node))]
        waiting = [(node, False) for node in reversed(last)]
        while waiting:
            node, is_ready = waiting.pop()
            if is_ready:
                ordered.append(node)
            elif node in unseen:
                unseen.remove(node)
                waiting += [(node, True), *((source, False) for source in reversed(list(self.sources(node))))]
        return ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]

    def _latest(self, node: Node) -> float:
        later = [*self.readers(node), *node.meta.get(RUNS_BEFORE, [])]
        needs = (self._anchor_slots.get(one, self._slots.get(one, 0)) for one in later if one.op != "output")
        return min(needs, default=math.inf)

    def _earliest(self, node: Node) -> float:
        sources = list(self.sources(node))
        ready = (self._slots[one] if one in self.fused else self._anchor_slots[one] + 1 for one in sources)
        slot = max([self._first_slot, *ready])
        if any(one in self.fused for one in sources):
            return slot
        # It can share the read of a result of PyTorch's with another node.
        read = [one for one in sources if one.op != "placeholder" and is_tensor(one)]
        others = [self._slots[other] for one in read for other in self.readers(one) if other in self.fused]
        return min((other for other in others if slot <= other < math.inf), default=slot)

    def _place(self) -> None:
        fused = [node for node in self.verdicts if node in self.fused]
        for node in reversed(fused):
            self._slots[node] = self._latest(node)
        loose = [node for node in fused if self._slots[node] == math.inf]
        for node in loose:
            self._slots[node] = self._earliest(node)
        for node in reversed(loose):
            if self.verdicts[node] != OpClass.REDUCTION and (latest := self._latest(node)) < math.inf:
                self._slots[node] = latest

    def _stages(self, nodes: list[Node]) -> list[list[Node]]:
        """What follows a product stays with it. The rest, such as a cast of weights, joins its first reader."""
        depths: dict[Node, int] = {}
        for node in nodes:
            is_product = self.verdicts[node] == OpClass.OPAQUE and value_of(node).ndim <= 2
            depths[node] = max((depths.get(source, 0) for source in self.sources(node)), default=0) + is_product
        stages = defaultdict(list)
        for node in reversed(nodes):
            depths[node] = depths[node] or min((depths[one] for one in self.readers(node) if one in depths), default=1)
        for node in nodes:
            stages[depths[node]].append(node)
        return [stages[depth] for depth in sorted(stages)]

    def _connected(self, nodes: list[Node]) -> list[list[Node]]:
        leaders: dict[Node, Node] = {}

        def leader(node: Node) -> Node:
            while (above := leaders.get(node, node)) is not node:
                leaders[node] = node = leaders.get(above, above)
            return node

        for node in nodes:
            for source in filter(is_tensor, self.sources(node)):
                leaders[leader(source)] = leader(node)
        regions = defaultdict(list)
        for node in nodes:
            regions[leader(node)].append(node)
        return list(regions.values())
