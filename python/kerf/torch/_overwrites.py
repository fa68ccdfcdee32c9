"""Finds the inputs whose new values a region may write over the old, as an optimiser's step does.

Otherwise the region gives a new tensor, which PyTorch copies over the input after the graph.
"""

from collections.abc import Callable, Collection

import torch
from torch.fx import Graph, Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from ._in_place import geometry, is_unseen_but_at, mutated_inputs, reads_values
from ._values import reads_by_address, value_of


def _storages(node: Node) -> set[StorageWeakRef]:
    tensors = [one for one in tree_leaves(value_of(node)) if isinstance(one, torch.Tensor)]
    return {StorageWeakRef(one.untyped_storage()) for one in tensors if one.layout == torch.strided}


def _with_views(node: Node) -> set[Node]:
    storage, found = _storages(node), [node]
    for one in found:
        found += [user for user in one.users if user.op != "output" and _storages(user) & storage]
    return set(found)


class Overwrites:
    def __init__(self, graph: Graph) -> None:
        # By the new value: the input, and all that lies in its memory.
        self._candidates: dict[Node, tuple[Node, set[Node]]] = {}
        for at, (tensor, new) in ({} if reads_by_address(graph) else mutated_inputs(graph)).items():
            if _storages(tensor) and geometry(value_of(tensor))[:-1] == geometry(value_of(new))[:-1]:
                old = _with_views(tensor)
                if is_unseen_but_at(at, graph, old | _with_views(new)):
                    self._candidates[new] = tensor, old

    def allowed(
        self, members: list[Node], inputs: Collection[Node], has_run: Callable[[Node], bool]
    ) -> dict[Node, Node]:
        """For the members of a region that reads `inputs`, the input that each may overwrite."""
        inside, found = set(members), {}
        for node in filter(self._candidates.__contains__, members):
            tensor, old = self._candidates[node]
            readers = {user for one in old for user in one.users if user.op != "output" and reads_values(user)} - old
            if all(one in inside or has_run(one) for one in readers) and (old - {tensor}).isdisjoint(inputs):
                found[node] = tensor
        return found
