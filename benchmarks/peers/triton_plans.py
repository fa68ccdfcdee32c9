"""The ways to launch each Triton kernel, among which the comparison picks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

LANES = 32
MOST_WARPS = 32
VECTOR_BYTES = 16
# The rows of a pointwise program need no mask, so the number of rows must be a multiple of the largest.
ROWS_PER_PROGRAM = (2, 8)


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, int]
    warps: int
    # A parameter is looked up here, and then among the case's tensors and scalars. A string names another tensor.
    arguments: dict[str, int | str]


@dataclass(frozen=True)
class Plan:
    label: str
    launches: list[Launch]
    # f32 buffers, with their numbers of elements.
    workspace: dict[str, int] = field(default_factory=dict)


def plans(family: str, m: int, n: int, element_bytes: int, multiprocessors: int) -> list[Plan]:
    if "gelu" in family:
        return list(_pointwise(family, m, n, VECTOR_BYTES // element_bytes))
    if family.endswith("norm_backward"):
        return list(_rows_and_columns(family, m, n, multiprocessors))
    block = _power_of_two(n)
    return [
        Plan(f"{warps} warps", [Launch(family, (m, 1), warps, {"N": n, "BLOCK": block})])
        for warps in _warps(block, (16, 32, 64))
    ]


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _warps(block: int, per_thread: tuple[int, ...]) -> list[int]:
    return sorted({min(max(block // (LANES * elements), 1), MOST_WARPS) for elements in per_thread})


def _pointwise(family: str, m: int, n: int, vector: int) -> Iterator[Plan]:
    # The most warps, up to four, whose vectors tile a row.
    warps = next((count for count in (4, 2) if n % (count * LANES * vector) == 0), 1)
    block = warps * LANES * vector
    for rows in ROWS_PER_PROGRAM:
        if m % rows == 0:
            launch = Launch(family, (m // rows, -(-n // block)), warps, {"N": n, "BLOCK": block, "ROWS": rows})
            yield Plan(f"{warps} warps, {rows} rows", [launch])


def _rows_and_columns(family: str, m: int, n: int, multiprocessors: int) -> Iterator[Plan]:
    block, columns = _power_of_two(n), 32
    sums = ("dw", "db") if family == "layer_norm_backward" else ("dw",)
    for warps in _warps(block, (8, 16, 32)):
        for programs in sorted({min(m, multiprocessors * max(resident // warps, 1)) for resident in (8, 16, 32)}):
            launches = [Launch(family, (programs, 1), warps, {"M": m, "N": n, "BLOCK": block})]
            for name in sums:
                shape = {"count": programs, "N": n, "BLOCK": columns, "ROWS": 128}
                buffers = {"partial": f"partial_{name}", "total": name}
                launches.append(Launch("sum_partials", (-(-n // columns), 1), 4, {**buffers, **shape}))
            workspace = {f"partial_{name}": programs * n for name in sums}
            yield Plan(f"{warps} warps, {programs} programs", launches, workspace)
