"""The suite's fusion files, read as benchmarks/workloads.h describes them."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from .errors import PeerError

FOLDER = Path(__file__).resolve().parent.parent / "workloads"

Sizes = dict[str, int]


@dataclass(frozen=True)
class Workload:
    family: str
    dtype: str
    text: str

    @property
    def name(self) -> str:
        return f"{self.family}/{self.dtype}"

    @property
    def has_products(self) -> bool:
        return bool(re.search(r"\b(matmul|linear|attention)\(", self.text))

    @property
    def scalars(self) -> dict[str, str]:
        return dict(word.split("=") for line in _directives(self.text, "scalars") for word in line.split())

    @property
    def restricted_inputs(self) -> list[str]:
        """Those for which normal random values will not do."""
        return [line.split()[0] for line in _directives(self.text, "values")]

    def sizes(self, directive: str = "sizes") -> list[Sizes]:
        calls: list[Sizes] = []
        for line in _directives(self.text, directive):
            words = [word.split("=") for word in line.split()]
            for values in itertools.product(*(word[-1].split(",") for word in words)):
                call = {symbol: int(values[at]) for at, word in enumerate(words) for symbol in word[:-1]}
                if call not in calls:
                    calls.append(call)
        return calls


@dataclass(frozen=True)
class Case:
    workload: Workload
    sizes: Sizes

    @property
    def name(self) -> str:
        """As kerf_bench has it, less "/manual_time"."""
        return "/".join([self.workload.name, *(f"{symbol}={value}" for symbol, value in self.sizes.items())])


def _directives(text: str, name: str) -> list[str]:
    return re.findall(rf"^# {name}: *(.*)$", text, re.MULTILINE)


def load_workloads() -> list[Workload]:
    workloads = []
    for path in sorted(FOLDER.glob("*.fusion")):
        text = path.read_text()
        for dtype in " ".join(_directives(text, "types")).split():
            workloads.append(Workload(path.stem, dtype, re.sub(r"\bf16", dtype, text)))
    if not workloads:
        raise PeerError(f"there are no workloads in {FOLDER}")
    return workloads


def suite_cases() -> list[Case]:
    return [Case(workload, sizes) for workload in load_workloads() for sizes in workload.sizes()]


def select(cases: list[Case], pattern: str) -> list[Case]:
    try:
        chosen = [case for case in cases if re.search(pattern, case.name)]
    except re.error as error:
        raise PeerError(f"the filter '{pattern}' is not a regular expression: {error}") from None
    if not chosen:
        raise PeerError(f"no case matches '{pattern}'; names read like {cases[0].name}")
    return chosen
