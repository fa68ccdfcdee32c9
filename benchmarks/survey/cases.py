"""Chooses the cases of a survey. The same seed gives the same ones, whatever the compiler makes of them."""

from __future__ import annotations

import ast
import itertools
import math
import random
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from peers.errors import PeerError
from peers.graph import BYTES, evaluate_size
from peers.workloads import Case, Sizes, Workload

LARGE_BYTES = 16 << 20
# Beyond this, only the emulator's own time grows.
MOST_RANDOM_BYTES = 2 << 30
# A random size lies within this factor of one in the suite, so that shapes stay like those of real models.
SPREAD = 4
# Each is as likely. Half of real sizes are round, and the others are where kernels lose their vectors.
GRAINS = (1, 1, 8, 64)
MOST_DRAWS = 10_000


@dataclass(frozen=True)
class Tensor:
    element_bytes: int
    extents: list[ast.expr]
    op: str
    operand: str  # the first

    def elements(self, sizes: Sizes) -> int:
        return math.prod(max(evaluate_size(extent, sizes), 0) for extent in self.extents)

    def bytes(self, sizes: Sizes) -> int:
        return self.element_bytes * self.elements(sizes)


class Shapes:
    """The tensors in what `kerfc emit --stage graph` prints, at any sizes."""

    def __init__(self, graph: str) -> None:
        self._tensors: dict[str, Tensor] = {}
        self._inputs = re.findall(r"^input (\w+)", graph, re.MULTILINE)
        self._outputs = re.findall(r"^(?:output|update) (\w+)", graph, re.MULTILINE)
        for line in graph.splitlines():
            if found := re.fullmatch(r"(?:input )?(\w+)(?::| = (\w*)\(?(\w*).* #) (\w+)(\[.*\])", line):
                name, op, operand, dtype, extents = found.groups("")
                shape = ast.parse(extents, mode="eval").body
                assert isinstance(shape, ast.List)
                self._tensors[name] = Tensor(BYTES[dtype], shape.elts, op, operand)
            elif (found := re.fullmatch(r"(\w+) = (\w+)", line)) and found[2] in self._tensors:
                self._tensors[found[1]] = self._tensors[found[2]]

    def allow(self, sizes: Sizes) -> bool:
        return all(
            tensor.elements(sizes) > 0
            and (tensor.op != "reshape" or tensor.elements(sizes) == self._tensors[tensor.operand].elements(sizes))
            for tensor in self._tensors.values()
        )

    def input_bytes(self, sizes: Sizes) -> int:
        """A table is read no further than its lookups reach."""
        reach: dict[str, int] = {}
        for tensor in self._tensors.values():
            if tensor.op == "index_select":
                reach[tensor.operand] = reach.get(tensor.operand, 0) + tensor.bytes(sizes)
        whole = {name: self._tensors[name].bytes(sizes) for name in self._inputs}
        return sum(min(size, reach.get(name, size)) for name, size in whole.items())

    def ideal_bytes(self, sizes: Sizes) -> int:
        return self.input_bytes(sizes) + sum(self._tensors[name].bytes(sizes) for name in self._outputs)


ShapesOf = Callable[[Workload], Shapes]


def _draw(workloads: list[Workload], shapes_of: ShapesOf, seed: str) -> Case:
    chance = random.Random(seed)
    workload = chance.choice(workloads)
    shapes, models = shapes_of(workload), workload.sizes()
    for _ in range(MOST_DRAWS):
        sizes = {}
        for symbol, value in chance.choice(models).items():
            size, grain = value * SPREAD ** chance.uniform(-1, 1), chance.choice(GRAINS)
            sizes[symbol] = grain * round(size / grain) or max(round(size), 1)
        if LARGE_BYTES <= shapes.ideal_bytes(sizes) <= MOST_RANDOM_BYTES and shapes.allow(sizes):
            return Case(workload, sizes)
    raise PeerError(f"{workload.name} has no size of 16 MB to 2 GB near those that it lists")


def random_cases(workloads: list[Workload], shapes_of: ShapesOf, count: int, seed: int) -> list[Case]:
    """The families take turns. Each has draws of its own, which a new family does not change."""
    # One that lists only calls has no sizes to draw near.
    workloads = [workload for workload in workloads if workload.sizes()]
    families = sorted({workload.family for workload in workloads})
    turns = ((family, turn) for turn in itertools.count() for family in families)
    return [
        _draw([one for one in workloads if one.family == family], shapes_of, f"{seed}/{family}/{turn}")
        for family, turn in itertools.islice(turns, count)
    ]


def in_sampling_order(cases: Iterable[Case], seed: int) -> Iterator[Case]:
    """Shuffled, with the families taking turns, so that any first part is a fair sample of them."""

    def lot(name: str) -> float:
        return random.Random(f"{seed}/{name}").random()

    families: dict[str, list[Case]] = {}
    for case in sorted(cases, key=lambda case: lot(case.name)):
        families.setdefault(case.workload.family, []).append(case)
    for turn in itertools.zip_longest(*(families[name] for name in sorted(families, key=lot))):
        yield from (case for case in turn if case is not None)
